//! Where a run's definitions come from: inference or a person's file, and what the database has stored.

use super::super::args::Tabulate;
use super::super::destination::Destination;
use super::super::tell;
use super::survey::Survey;
use super::{Tabulation, applies_changes, changes, files_of, keeps_tables, revise};
use crate::cli::reading::REJECTS_ADVICE;
use crate::hen_file::{Definitions, SOURCE_TABLE};
use crate::infer::{Inference, Inferred, Neighbours, Wishes};
use crate::job::Tabulated;
use crate::job::revision::Revision;
use crate::{Error, Result};

/// The tables that a run will write.
pub struct Tables {
    /// `None` if inference has found no record that would stand.
    pub definitions: Option<Definitions>,
    /// The user's .hen file, if it says just that. Messages can then name its lines.
    pub file: Option<String>,
    /// They are a person's correction of inferred ones.
    pub is_correction: bool,
    pub tabulated: Tabulated,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Tabulation<'a> {
    fn survey(&self) -> Result<Option<Survey<'a>>> {
        let extends = keeps_tables(&self.destination.output);
        let survey = |destination: &Destination| {
            let database = destination.database(&self.input.options, self.session)?;
            database.map(|database| Survey::new(database, self.destination, extends)).transpose()
        };
        // The name of a state depends on what is stored.
        if !self.arguments.print_job || self.destination.format.is_some() || self.arguments.incremental {
            return survey(self.destination);
        }
        // A job may be written for a server that can't be reached from here.
        let mut impatient = Destination { output: self.destination.output.clone(), format: None };
        impatient.output["retries"] = 0.into();
        survey(&impatient).or_else(|error| {
            tell(&format!("warning: the job is written as for an empty database: {error}\n"));
            Ok(None)
        })
    }

    fn read_only_new_files(&mut self, data_set: &str) {
        if self.arguments.incremental {
            self.input.read_incrementally(data_set, &self.destination.output);
        }
    }

    fn infer(
        &mut self,
        wishes: &mut Wishes,
        neighbours: Option<&dyn Neighbours>,
    ) -> Result<Option<Inferred>> {
        let Tabulate { work, telling, rejects, .. } = self.arguments;
        self.input.copy_pipes()?;
        let plan = self.input.plan(wishes.old.as_ref(), &work.options(), self.session)?;
        self.inferred_from = Some(files_of(&plan));
        wishes.one_or_many |= plan.first_input().implies_one_or_many();
        let inference = Inference {
            plan: &plan,
            options: &work.options(),
            wishes,
            skips_bad_records: rejects.is_some(),
            advice_for_bad_record: Some(REJECTS_ADVICE),
        };
        self.session.with_progress(plan.input_bytes(), !telling.quiet, || inference.tables(neighbours))
    }

    fn inferred_tables(&mut self) -> Result<Tables> {
        let arguments = self.arguments;
        let output = &self.destination.output;
        let mut wishes = arguments.shaping.wishes(&arguments.files, &arguments.reading)?;
        wishes.is_growing = keeps_tables(output);
        wishes.widens = output["new_columns"] == "add";
        if let Some(text) = output["unchanged"].as_str() {
            wishes.unchanged = Some(text.to_owned());
        }
        if let Some(longest) = self.destination.format.as_ref().and_then(|format| format.longest_table_name())
        {
            wishes.name_length = longest;
        }
        let mut survey = self.survey()?;
        if let Some(survey) = &mut survey {
            let is_named = arguments.shaping.name.is_some() || wishes.has_change_events();
            survey.recall(&mut wishes, is_named)?;
            self.read_only_new_files(&survey.name);
        }
        let mut tables = Tables {
            definitions: None,
            file: None,
            is_correction: false,
            tabulated: Tabulated { root: None, revision: None },
            notes: Vec::new(),
            warnings: Vec::new(),
        };
        let Some(inferred) = self.infer(&mut wishes, survey.as_ref().map(|survey| survey as _))? else {
            return Ok(tables);
        };
        let Inferred { mut definitions, naming, mut notes, warnings } = inferred;
        check_same_records(&wishes, &definitions)?;
        definitions.keep_columns(&wishes.keep)?;

        let first = &definitions.tables[0];
        if wishes.split_by.is_none()
            && (first.driver == "$" || wishes.each.is_some() || !wishes.key.is_empty())
        {
            tables.tabulated.root = Some(first.name.clone());
        }
        if let Some(survey) = survey {
            let mut revision = Revision::new(survey.name.clone(), survey.stored_text());
            let mut stored = definitions.clone();
            if wishes.split_by.is_some()
                && let Some(former) = &wishes.former
            {
                // The kinds of record that today's data lacks keep their tables.
                stored.keep_other_data_sets(former);
                for old in
                    stored.tables[definitions.tables.len()..].iter().filter(|table| table.parent.is_none())
                {
                    notes.push(format!(
                        "this data has no record for `{}`, which keeps its old rows",
                        old.name
                    ));
                }
            }
            revision.new = stored.to_hen();
            revision.given_names.extend(naming.given.clone().or(tables.tabulated.root.clone()));
            if wishes.has_change_events() {
                let roots = definitions.tables.iter().filter(|table| table.parent.is_none());
                revision.given_names.extend(roots.map(|table| table.name.clone()));
            }
            revision.fresh = naming.fresh;
            revision.adopted = naming.adopted;
            if naming.has_certain_adoption {
                revision.adopted.extend(naming.given);
            }
            tables.tabulated.revision = Some(revision);
        }
        Ok(Tables { definitions: Some(definitions), notes, warnings, ..tables })
    }

    /// Reads the change events once more, since only they can tell whether two source tables would go into one.
    fn bind_source_tables(
        &mut self,
        definitions: &mut Definitions,
        stored: Option<&Definitions>,
    ) -> Result<()> {
        for old in stored.iter().flat_map(|stored| &stored.tables) {
            // A file that doesn't speak of a table's source leaves it as it is.
            if let Some(source) = old.others.get(SOURCE_TABLE)
                && let Some(table) = definitions.tables.iter_mut().find(|table| table.name == old.name)
            {
                table.others.entry(SOURCE_TABLE).or_insert(source.clone());
            }
        }
        let Tabulate { shaping, files, reading, work, .. } = self.arguments;
        self.input.copy_pipes()?;
        let inference = Inference {
            plan: &self.input.plan(Some(definitions), &work.options(), self.session)?,
            options: &work.options(),
            wishes: &shaping.wishes(files, reading)?,
            // The run itself will reject them.
            skips_bad_records: true,
            advice_for_bad_record: None,
        };
        inference.bind_source_tables(definitions)
    }

    fn given_tables(&mut self, file: &str) -> Result<Tables> {
        let arguments = self.arguments;
        let mut definitions = Definitions::read(file)?;
        self.input.settle(Some(&definitions), &arguments.work.options(), self.session)?;
        let as_read = definitions.to_hen();
        definitions.keep_columns(&arguments.reading.added_columns()?)?;
        let is_as_read = definitions.to_hen() == as_read;
        let mut tables = Tables {
            file: is_as_read.then(|| file.to_owned()),
            definitions: Some(definitions.clone()),
            is_correction: false,
            tabulated: Tabulated { root: None, revision: None },
            notes: Vec::new(),
            warnings: Vec::new(),
        };
        let Some(root) = definitions.tables.iter().find(|table| table.parent.is_none()) else {
            return Ok(tables);
        };
        let Some(mut survey) = self.survey()? else { return Ok(tables) };
        survey.find_by_root(&root.name)?;
        self.read_only_new_files(&survey.name);

        for root in
            definitions.tables.iter_mut().filter(|table| table.parent.is_none() && table.key.is_empty())
        {
            root.key.clone_from(&arguments.shaping.key);
        }
        let stored = survey.stored()?;
        if applies_changes(arguments) && !arguments.print_job {
            self.bind_source_tables(&mut definitions, stored.as_ref())?;
        }
        let mut revision = Revision::new(survey.name.clone(), survey.stored_text());
        revision.given_names = definitions.tables.iter().map(|table| table.name.clone()).collect();
        revision.retypes = keeps_tables(&self.destination.output);
        let mut revised =
            revise::revise(&definitions, if revision.retypes { stored.as_ref() } else { None })?;
        if !revision.retypes
            && let Some(stored) = &stored
        {
            revised.definitions.keep_other_data_sets(stored);
        }
        revision.new = revised.definitions.to_hen();
        if revision.retypes && !arguments.print_job && stored.as_ref().is_some_and(revise::has_inferred_field)
        {
            // Other runs load all that comes, so nobody expects this one to pass over what is new.
            let mut watchful = tables.definitions.take().unwrap_or(definitions);
            watchful.head.entry("onUnmapped").or_insert("warn".into());
            watchful.left_out.clone_from(&revised.definitions.left_out);
            tables.definitions = Some(watchful);
            tables.file = None;
            tables.is_correction = true;
        }
        revision.corrections = revised.corrections;
        tables.notes = revised.notes;
        tables.tabulated.revision = Some(revision);
        Ok(tables)
    }

    pub(super) fn tables(&mut self) -> Result<Tables> {
        let mut tables = match &self.arguments.hen {
            Some(file) => self.given_tables(file)?,
            None => self.inferred_tables()?,
        };
        if let Some(definitions) = &mut tables.definitions
            && applies_changes(self.arguments)
        {
            changes::add_marks(definitions);
            tables.file = None;
        }
        Ok(tables)
    }
}

/// Of a driver that `--split-by` has made: where the records are, and the path that tells their kind.
fn without_kind(driver: &str) -> Option<(&str, &str)> {
    let (records, test) = driver.split_once("[?")?;
    let (path, _) = match test.strip_prefix("!(") {
        Some(test_for_no_kind) => test_for_no_kind.split_once(" >= ")?,
        None => test.split_once(" == ")?,
    };
    Some((records, path))
}

/// Other flags than on the first day would put the records into a second set of tables.
fn check_same_records(wishes: &Wishes, new: &Definitions) -> Result<()> {
    let Some((old, first)) = wishes.old.as_ref().and_then(|old| Some((old, old.tables.first()?))) else {
        return Ok(());
    };
    let is_kin =
        |driver: &str| wishes.split_by.is_some() && without_kind(driver) == without_kind(&first.driver);
    match new.tables[old.tables.len()..].iter().find(|table| table.parent.is_none() && !is_kin(&table.driver))
    {
        Some(_) => Err(Error::job(format!(
            "the records of `{}` are at `{}`; give the same --each and --split-by as before",
            first.name, first.driver
        ))),
        None => Ok(()),
    }
}
