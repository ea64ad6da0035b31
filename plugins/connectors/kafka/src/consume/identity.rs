//! An offset means something only in one topic of one cluster. Names and addresses can pass to others, and ids can't.

use jsonmill_sdk::connector::{Positions, Records};
use jsonmill_sdk::{Error, Result};
use rdkafka::client::Client;

use super::topic_id;
use crate::client::{Listener, REQUEST_TIMEOUT};

/// No topic's name has a space, so these can't be taken for partitions.
const CLUSTER: &str = "cluster id";

fn topic_part(topic: &str) -> String {
    format!("{topic} id")
}

/// The ids that the offsets belong to. A state without them, as from release 1.1, takes those that it meets first.
pub struct Identities {
    known: Positions,
    /// Those that are not in the state yet.
    unstored: Positions,
}

impl Identities {
    pub fn new(stored: Option<&Positions>) -> Identities {
        Identities { known: stored.cloned().unwrap_or_default(), unstored: Positions::new() }
    }

    /// The client must have fetched metadata. It keeps the first id that it has seen, so one call a client is enough.
    pub fn verify_cluster(&mut self, client: &Client<Listener>) -> Result<()> {
        match client.fetch_cluster_id(REQUEST_TIMEOUT) {
            Some(id) => self.compare(CLUSTER.to_owned(), id, "the brokers belong to another cluster"),
            None => Ok(()),
        }
    }

    pub fn verify_topic(&mut self, client: &Client<Listener>, broker: i32, topic: &str) -> Result<()> {
        let id = topic_id::fetch(client, broker, topic).map_err(|error| client.context().explain(error))?;
        match id {
            Some(id) => {
                self.compare(topic_part(topic), id, &format!("the topic `{topic}` has been made anew"))
            }
            None => Ok(()),
        }
    }

    fn compare(&mut self, part: String, id: String, problem: &str) -> Result<()> {
        match self.known.get(&part) {
            Some(known) if *known == id => Ok(()),
            Some(known) => Err(Error::fail(format!(
                "{problem} (its id is {id}, and the offsets belong to {known}); \
                 to read it from `start`, run `jsonmill state reset`"
            ))),
            None => {
                self.known.insert(part.clone(), id.clone());
                self.unstored.insert(part, id);
                Ok(())
            }
        }
    }

    pub fn store(&mut self, out: &mut Records) {
        for (part, id) in std::mem::take(&mut self.unstored) {
            out.reached(&part, id);
        }
    }
}
