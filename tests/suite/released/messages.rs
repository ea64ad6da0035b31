//! The JSON that crosses the plugin boundary.

use jsonmill_runtime::connector::calls;
use jsonmill_runtime::protocol::{Description, Failure, Layout, Notes, Request};
use jsonmill_sdk::Settings;
use jsonmill_sdk::connector::{Dialect, Listing};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::read;

/// Objects may have gained members, and nothing else may differ.
#[track_caller]
fn assert_extends(today: &Json, old: &Json, place: &str) {
    match (today, old) {
        (Json::Object(today), Json::Object(old)) => {
            for (name, old) in old {
                let today = today.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                assert_extends(today, old, &format!("{place}.{name}"));
            }
        }
        (Json::Array(today), Json::Array(old)) if today.len() == old.len() => {
            today.iter().zip(old).for_each(|(today, old)| assert_extends(today, old, place));
        }
        _ => assert_eq!(today, old, "{place}"),
    }
}

fn check_message<T: Serialize + DeserializeOwned>(all: &Json, name: &str) {
    let message: T = serde_json::from_value(all[name].clone()).unwrap();
    assert_extends(&serde_json::to_value(message).unwrap(), &all[name], name);
}

#[test]
fn every_message_is_read_and_written_as_it_was() {
    let golden: &Json = &read("1.0/messages.json").parse().unwrap();
    check_message::<Description>(golden, "description");
    check_message::<Settings>(golden, "settings");
    check_message::<Request>(golden, "request");
    check_message::<Layout>(golden, "layout");
    for order in golden["orders"].as_array().unwrap() {
        check_message::<Layout>(&serde_json::json!({ "layout": { "order": order } }), "layout");
    }
    check_message::<Failure>(golden, "failure");
    check_message::<Notes>(golden, "notes");
}

#[test]
fn every_message_of_a_connector_is_read_and_written_as_it_was() {
    let golden = &read("1.1/connector-messages.json").parse().unwrap();
    check_message::<calls::Connect>(golden, "connect");
    check_message::<Vec<calls::Kind>>(golden, "kinds");
    check_message::<calls::SourceLayout>(golden, "source_layout");
    check_message::<Vec<calls::Call>>(golden, "calls");
    check_message::<calls::Read>(golden, "read");
    check_message::<Listing>(golden, "listing");
    check_message::<Dialect>(golden, "dialect");
}
