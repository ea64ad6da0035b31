//! A small HTTP/1.1 server that keeps its connections open, and notes what it is asked.
//!
//! An answer is written as the status, any headers, an empty line and the body. One that has its own
//! `content-length` or `connection` is sent as it is, and ends the connection. An empty one only ends it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value as Json;

#[derive(Clone)]
pub struct Server {
    pub origin: String,
    /// Each whole.
    pub requests: Arc<Mutex<Vec<String>>>,
    connections: Arc<AtomicUsize>,
}

pub struct Request {
    text: String,
    /// How many the server has had before it.
    pub earlier: usize,
}

impl Request {
    pub fn method(&self) -> &str {
        self.text.split(' ').next().unwrap()
    }

    /// The path with its query.
    pub fn target(&self) -> &str {
        self.text.split(' ').nth(1).unwrap()
    }

    pub fn path(&self) -> &str {
        self.target().split('?').next().unwrap()
    }

    /// Of the escapes, only a time's colons are undone.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let value =
            self.target().split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(value.replace("%3A", ":"))
    }

    /// A parameter that is a number, or 0 without it.
    pub fn number(&self, name: &str) -> u64 {
        self.parameter(name).map_or(0, |text| text.parse().unwrap())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut head = self.text.lines().take_while(|line| !line.is_empty());
        head.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn body(&self) -> &str {
        self.text.split_once("\r\n\r\n").unwrap().1
    }

    pub fn json(&self) -> Json {
        self.body().parse().unwrap()
    }
}

impl Server {
    /// What `look` sees in each request so far.
    pub fn each<T>(&self, look: impl Fn(&Request) -> T) -> Vec<T> {
        let requests = self.requests.lock().unwrap().clone();
        requests.into_iter().enumerate().map(|(earlier, text)| look(&Request { text, earlier })).collect()
    }

    pub fn targets(&self) -> Vec<String> {
        self.each(|request| request.target().to_owned())
    }

    pub fn bodies(&self) -> Vec<String> {
        self.each(|request| request.body().to_owned())
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    /// An error means that the client has gone.
    fn converse(&self, stream: &TcpStream, answer: &dyn Fn(&Request) -> Vec<u8>) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        while let Some(text) = read_request(&mut reader)? {
            let mut requests = self.requests.lock().unwrap();
            let request = Request { text: text.clone(), earlier: requests.len() };
            requests.push(text);
            drop(requests);
            if !send(stream, &answer(&request))? {
                break;
            }
        }
        Ok(())
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        if reader.read_line(&mut text)? == 0 {
            return Ok(None);
        }
    }
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut text)?;
    Ok(Some(text))
}

/// Says whether the connection stays open.
fn send(mut stream: &TcpStream, answer: &[u8]) -> io::Result<bool> {
    let Some(head_end) = answer.windows(2).position(|pair| pair == b"\n\n") else { return Ok(false) };
    let lines = Vec::from_iter(answer[..head_end].split(|&byte| byte == b'\n'));
    let body = &answer[head_end + 2..];
    let is_framed =
        lines.iter().any(|line| line.starts_with(b"content-length") || line.starts_with(b"connection"));
    let framing = if is_framed { String::new() } else { format!("\r\ncontent-length: {}", body.len()) };
    stream.write_all(
        &[b"HTTP/1.1 ", &lines.join(&b"\r\n"[..])[..], framing.as_bytes(), b"\r\n\r\n", body].concat(),
    )?;
    Ok(!is_framed)
}

fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let server = Server { origin, requests: Arc::default(), connections: Arc::default() };
    let listening = server.clone();
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            listening.connections.fetch_add(1, Ordering::Relaxed);
            let server = listening.clone();
            let answer = answer.clone();
            std::thread::spawn(move || server.converse(&stream, &*answer));
        }
    });
    server
}

pub fn serve_requests(answer: impl Fn(&Request) -> String + Send + Sync + 'static) -> Server {
    start(move |request| answer(request).into_bytes())
}

/// `answer` gets the path with its query, and the number of earlier requests.
pub fn serve(answer: impl Fn(&str, usize) -> String + Send + Sync + 'static) -> Server {
    serve_requests(move |request| answer(request.target(), request.earlier))
}

/// As [`serve`], for answers that are no text.
pub fn serve_bytes(answer: impl Fn(&str, usize) -> Vec<u8> + Send + Sync + 'static) -> Server {
    start(move |request| answer(request.target(), request.earlier))
}
