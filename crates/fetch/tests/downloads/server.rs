//! A web server on loopback, which answers as each test says.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// In lower case.
    pub headers: String,
}

impl Request {
    /// The first byte that it asks for.
    pub fn from(&self) -> usize {
        let range = self.headers.lines().find_map(|line| line.strip_prefix("range: bytes="));
        range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap())
    }

    /// The part of a file that it asks for, with further headers that each end with a line break.
    pub fn answer(&self, file: &[u8], headers: &str) -> Vec<u8> {
        let (from, all) = (self.from(), file.len());
        let status = match from {
            0 => "200 OK".to_owned(),
            _ => format!("206 Partial Content\r\ncontent-range: bytes {from}-{}/{all}", all - 1),
        };
        let head = format!("HTTP/1.1 {status}\r\n{headers}content-length: {}\r\n\r\n", all - from);
        [head.as_bytes(), if self.method == "HEAD" { &[] } else { &file[from..] }].concat()
    }
}

pub fn bare(status: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").into()
}

pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` also gets the number of requests before this one.
    pub fn start(answer: impl Fn(&Request, usize) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let [method, path] =
                    [0, 1].map(|word| lines[0].split(' ').nth(word).unwrap().to_owned());
                let request =
                    Request { method, path, headers: lines[1..].join("\n").to_lowercase() };
                requests.lock().unwrap().push(request.clone());
                let _ = stream.write_all(&answer(&request, number));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
