//! Lists the SDK's public items from its source, and looks for each of a released SDK's in today's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jsonmill_tests::project;
use quote::ToTokens;
use syn::{
    Attribute, FnArg, ImplItem, Item, ItemEnum, ItemStruct, ItemTrait, Signature, TraitItem, UseTree,
    Visibility,
};

use super::{RELEASE_1_0, RELEASE_1_1};

fn text(tokens: impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

fn is_hidden(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|one| text(one).contains("doc (hidden)"))
}

fn is_public(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(attributes)
}

/// Without the names of the parameters, which no caller depends on.
fn signature(signature: &Signature) -> String {
    let inputs = signature.inputs.iter().map(|input| match input {
        FnArg::Receiver(receiver) => text(receiver).trim_start_matches("mut ").to_owned(),
        FnArg::Typed(typed) => text(&typed.ty),
    });
    let name = &signature.ident;
    let generics = text(&signature.generics);
    let output = text(&signature.output);
    format!("fn {name}{generics}({}) {output}", Vec::from_iter(inputs).join(", "))
}

fn derives(attributes: &[Attribute]) -> Vec<String> {
    let lists = attributes.iter().filter(|one| one.path().is_ident("derive"));
    let lists = lists.map(|one| text(&one.meta.require_list().unwrap().tokens));
    lists
        .flat_map(|list| Vec::from_iter(list.split(',').map(|name| format!("derives {}", name.trim()))))
        .collect()
}

fn used_names(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => used_names(&path.tree),
        UseTree::Name(name) => vec![name.ident.to_string()],
        UseTree::Rename(renamed) => vec![renamed.rename.to_string()],
        UseTree::Group(group) => group.items.iter().flat_map(used_names).collect(),
        UseTree::Glob(_) => Vec::new(),
    }
}

/// Whether other crates may count on its having no further fields or variants.
fn is_exhaustive(attributes: &[Attribute]) -> bool {
    !attributes.iter().any(|one| one.path().is_ident("non_exhaustive"))
}

fn struct_promises(structure: &ItemStruct) -> Vec<String> {
    let mut promises = derives(&structure.attrs);
    let public = Vec::from_iter(structure.fields.iter().filter(|field| is_public(&field.vis, &field.attrs)));
    promises.extend(public.iter().map(|field| format!("{}: {}", text(&field.ident), text(&field.ty))));
    // Users can write such a struct as a literal, which any new field breaks.
    if public.len() == structure.fields.len() && is_exhaustive(&structure.attrs) {
        promises.push(format!("has only {} fields", public.len()));
    }
    promises
}

fn enum_promises(choice: &ItemEnum) -> Vec<String> {
    let mut promises = derives(&choice.attrs);
    for variant in &choice.variants {
        let fields =
            variant.fields.iter().map(|field| format!("{}: {}", text(&field.ident), text(&field.ty)));
        promises.push(format!("{}({})", variant.ident, Vec::from_iter(fields).join(", ")));
    }
    if is_exhaustive(&choice.attrs) {
        promises.push(format!("has only {} variants", choice.variants.len()));
    }
    promises
}

fn trait_promises(contract: &ItemTrait) -> Vec<String> {
    let mut promises = vec![text(&contract.supertraits)];
    let mut required = BTreeSet::new();
    for item in &contract.items {
        let (promise, has_default) = match item {
            TraitItem::Fn(method) => (signature(&method.sig), method.default.is_some()),
            TraitItem::Const(constant) => {
                (text(&constant.ident) + &text(&constant.ty), constant.default.is_some())
            }
            TraitItem::Type(alias) => (text(&alias.ident) + &text(&alias.bounds), false),
            _ => continue,
        };
        if !has_default {
            required.insert(promise.clone());
        }
        promises.push(promise);
    }
    promises.push(format!("requires only {required:?}"));
    promises
}

/// The name that an item belongs to, and what it promises.
fn promises(item: &Item) -> Option<(String, Vec<String>)> {
    Some(match item {
        Item::Fn(function) if is_public(&function.vis, &function.attrs) => {
            (function.sig.ident.to_string(), vec![signature(&function.sig)])
        }
        Item::Struct(structure) if is_public(&structure.vis, &structure.attrs) => {
            (structure.ident.to_string(), struct_promises(structure))
        }
        Item::Enum(choice) if is_public(&choice.vis, &choice.attrs) => {
            (choice.ident.to_string(), enum_promises(choice))
        }
        Item::Trait(contract) if is_public(&contract.vis, &contract.attrs) => {
            (contract.ident.to_string(), trait_promises(contract))
        }
        Item::Impl(block) => {
            let owner = text(&block.self_ty).split(' ').next()?.to_owned();
            let members = block.items.iter().filter_map(|item| match item {
                ImplItem::Fn(method) if is_public(&method.vis, &method.attrs) => Some(signature(&method.sig)),
                ImplItem::Const(constant) if is_public(&constant.vis, &constant.attrs) => {
                    Some(text(&constant.ident))
                }
                _ => None,
            });
            let implemented = block.trait_.iter().map(|(_, path, _)| format!("implements {}", text(path)));
            (owner, members.chain(implemented).collect())
        }
        _ => return None,
    })
}

fn items_in(file: &Path) -> Vec<Item> {
    syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items
}

/// The items of a module and of all below it. A module that is hidden from rustdoc promises nothing, though a type
/// in it may have the name of a public one.
fn items_from(file: &Path) -> Vec<Item> {
    let mut all = Vec::new();
    for item in items_in(file) {
        if let Item::Mod(inner) = &item
            && inner.content.is_none()
            && !is_hidden(&inner.attrs)
        {
            let is_in_own_folder = file.ends_with("lib.rs") || file.ends_with("mod.rs");
            let folder =
                if is_in_own_folder { file.parent().unwrap().to_owned() } else { file.with_extension("") };
            all.extend(items_from(&module_file(&inner.ident.to_string(), &folder).unwrap()));
        }
        all.push(item);
    }
    all
}

fn module_file(name: &str, folder: &Path) -> Option<PathBuf> {
    let files = [folder.join(name).join("mod.rs"), folder.join(format!("{name}.rs"))];
    files.into_iter().find(|file| file.is_file())
}

/// The items of a top-level module, in the first of the folders that has it.
fn module_items(name: &str, sources: &[PathBuf]) -> Option<Vec<Item>> {
    let file = sources.iter().find_map(|source| module_file(name, source))?;
    Some(items_in(&file))
}

/// The first folder is the crate's own. The others are those of crates whose items it exports.
fn public_items(sources: &[PathBuf]) -> BTreeSet<String> {
    let mut listed = BTreeSet::new();
    let mut exported = BTreeSet::new();
    let mut modules = vec![("crate".to_owned(), items_in(&sources[0].join("lib.rs")))];
    while let Some((module, items)) = modules.pop() {
        for item in items {
            let names = match &item {
                Item::Use(used) if is_public(&used.vis, &used.attrs) => {
                    let names = used_names(&used.tree);
                    for name in &names {
                        if let Some(items) = module_items(name, &sources[1..]) {
                            modules.push((name.clone(), items));
                        }
                    }
                    names
                }
                Item::Mod(inner) if is_public(&inner.vis, &inner.attrs) => {
                    let name = inner.ident.to_string();
                    let items = match &inner.content {
                        Some((_, items)) => items.clone(),
                        None => module_items(&name, sources).unwrap(),
                    };
                    modules.push((name, items));
                    continue;
                }
                // Its type may be private.
                Item::Impl(_) => continue,
                other => Vec::from_iter(promises(other).map(|(name, _)| name)),
            };
            listed.extend(names.iter().map(|name| format!("{module}::{name}")));
            exported.extend(names);
        }
    }
    let all = Vec::from_iter(sources.iter().flat_map(|source| items_from(&source.join("lib.rs"))));
    for (owner, promised) in all.iter().filter_map(promises) {
        if exported.contains(&owner) {
            listed.extend(promised.iter().map(|promise| format!("{owner}: {promise}")));
        }
    }
    listed
}

#[test]
fn every_public_item_is_still_there() {
    let crates = [
        (&RELEASE_1_0, "sdk/src"),
        (&RELEASE_1_0, "sdk/json/src"),
        (&RELEASE_1_1, "sdk/src"),
        (&RELEASE_1_1, "sdk/json/src"),
        (&RELEASE_1_1, "sdk/expr/src"),
    ];
    let mut broken = Vec::new();
    for (release, folder) in crates {
        let promised = public_items(&[release.sources().join(folder)]);
        assert!(promised.len() > 50, "the listing has missed items: {promised:#?}");
        let mut sources = vec![project().join(folder)];
        if folder == "sdk/src" {
            sources.push(project().join("sdk/runtime/src"));
        }
        let today = public_items(&sources);
        broken
            .extend(promised.difference(&today).map(|item| format!("{} {folder}: {item}", release.version)));
    }
    assert!(broken.is_empty(), "these no longer hold: {broken:#?}");
}
