//! Another address for a mock broker, at which a test can change what the broker answers.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rdkafka::types::RDKafkaApiKey;

/// A request's key and version.
#[derive(Clone, Copy)]
pub struct Asked {
    key: i16,
    pub version: i16,
}

impl Asked {
    pub fn is(self, request: RDKafkaApiKey) -> bool {
        self.key == i16::from(request)
    }
}

/// The two must have one length.
pub fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(old) {
            bytes[start..start + old.len()].copy_from_slice(new);
        }
    }
}

/// Passes on each message, which stands behind its length.
fn pump(mut from: TcpStream, mut to: TcpStream, mut edit: impl FnMut(&mut [u8])) {
    let mut length = [0; 4];
    while from.read_exact(&mut length).is_ok() {
        let mut message = vec![0; u32::from_be_bytes(length) as usize];
        if from.read_exact(&mut message).is_err() {
            break;
        }
        edit(&mut message);
        if to.write_all(&[&length[..], &message].concat()).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

/// Gives the new address.
pub fn relay(broker: &str, change: impl Fn(Asked, &mut [u8]) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    // A broker tells its clients where to connect, with the port in four bytes after the host.
    let in_answers = |address: &str| {
        let (host, port) = address.split_once(':').unwrap();
        [host.as_bytes(), &port.parse::<u32>().unwrap().to_be_bytes()].concat()
    };
    let real = in_answers(broker);
    let relayed = in_answers(&address);
    let edit_answer = Arc::new(move |asked, answer: &mut [u8]| {
        replace(answer, &real, &relayed);
        change(asked, answer);
    });
    let broker = broker.to_owned();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(broker) = TcpStream::connect(&broker) else { return };
            let requests = client.try_clone().unwrap();
            let onward = broker.try_clone().unwrap();
            let by_id = Arc::new(Mutex::new(HashMap::new()));
            let noted = by_id.clone();
            let note_request = move |request: &mut [u8]| {
                let number = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]);
                noted
                    .lock()
                    .unwrap()
                    .insert(request[4..8].to_vec(), Asked { key: number(0), version: number(2) });
            };
            std::thread::spawn(move || pump(requests, onward, note_request));
            let edit_answer = edit_answer.clone();
            let edit = move |answer: &mut [u8]| {
                let asked = by_id.lock().unwrap()[&answer[..4]];
                edit_answer(asked, answer);
            };
            std::thread::spawn(move || pump(broker, client, edit));
        }
    });
    address
}
