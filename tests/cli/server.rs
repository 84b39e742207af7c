//! A stand-in for Pyroscope on loopback. It refuses what the source of Pyroscope and of Parca does.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// As a status: the server takes the request and never answers.
pub const SILENT: u16 = 0;

#[derive(Clone, Debug)]
pub struct Received {
    /// The request's line and its headers, the latter's names in lower case.
    pub head: String,
    pub pprof: Pprof,
}

/// Its head and its body.
type Request = (String, Vec<u8>);

pub struct Server {
    pub port: u16,
    pub status: Arc<AtomicU16>,
    accepted: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            status: Arc::new(status.into()),
            accepted: Arc::default(),
        };
        let (status, accepted) = (server.status.clone(), server.accepted.clone());
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head: Vec<_> =
                    reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let length =
                    head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
                let mut body = vec![0; length];
                let (is_whole, status, head) =
                    (reader.read_exact(&mut body).is_ok(), status.load(SeqCst), head.join("\n"));
                if status == SILENT || !is_whole {
                    unanswered.push(stream);
                    continue;
                }
                accepted.lock().unwrap().extend((status == 200).then(|| (head.clone(), body)));
                // It repeats the request's headers, as some proxies do.
                let echo = head.lines().rev().collect::<Vec<_>>().join(" ");
                let _ = write!(
                    &stream,
                    "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{echo}",
                    echo.len()
                );
            }
        });
        server
    }

    pub fn received(&self) -> Vec<Received> {
        self.accepted
            .lock()
            .unwrap()
            .iter()
            .map(|(head, body)| Received { head: head.clone(), pprof: Pprof::checked(body) })
            .collect()
    }
}

#[derive(Clone, Debug)]
pub struct Pprof {
    pub types: Vec<String>,
    pub totals: Vec<u64>,
    pub mappings: Vec<String>,
    pub strings: Vec<String>,
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    bytes.split_off(..length).unwrap().iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

/// A message's fields by their numbers, each as its bytes.
struct Fields<'a>(BTreeMap<u64, Vec<&'a [u8]>>);

impl<'a> Fields<'a> {
    fn of(mut bytes: &'a [u8]) -> Self {
        let mut fields: BTreeMap<_, Vec<_>> = BTreeMap::new();
        while !bytes.is_empty() {
            let (key, start) = (varint(&mut bytes), bytes);
            let value = varint(&mut bytes);
            let field = if key & 7 == 2 {
                bytes.split_off(..value as usize).unwrap()
            } else {
                &start[..start.len() - bytes.len()]
            };
            fields.entry(key >> 3).or_default().push(field);
        }
        Self(fields)
    }

    fn messages(&self, number: u64) -> Vec<Self> {
        self.0.get(&number).into_iter().flatten().map(|bytes| Self::of(bytes)).collect()
    }

    fn numbers(&self, number: u64) -> Vec<u64> {
        let packed = self.0.get(&number).map(|fields| fields.concat()).unwrap_or_default();
        let mut rest = &packed[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| varint(&mut rest))).collect()
    }

    fn number(&self, number: u64) -> u64 {
        self.numbers(number).first().copied().unwrap_or(0)
    }
}

impl Pprof {
    pub fn checked(gzipped: &[u8]) -> Self {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
        let profile = Fields::of(&bytes);
        let strings: Vec<_> = profile.0[&6].iter().map(|text| String::from_utf8(text.to_vec()).unwrap()).collect();
        let [kinds, samples, mappings, locations, functions] = [1, 2, 3, 4, 5].map(|number| profile.messages(number));
        let types: Vec<_> = kinds.iter().map(|kind| strings[kind.number(1) as usize].clone()).collect();
        assert!(strings[0].is_empty() && bytes.len() <= 4 << 20 && samples.len() <= 16_000);
        assert!(
            !types.is_empty() && types.iter().all(|name| !name.is_empty() && !name.contains(['-', ':'])),
            "{types:?}"
        );
        for table in [&mappings, &locations, &functions] {
            assert!(table.iter().map(|entry| entry.number(1)).eq(1..=table.len() as u64));
        }
        assert!(locations.iter().all(|location| location.number(2) <= mappings.len() as u64));
        assert!(
            locations
                .iter()
                .flat_map(|location| location.messages(4))
                .all(|line| line.number(1) <= functions.len() as u64)
        );
        assert!(
            samples.iter().flat_map(|sample| sample.numbers(1)).all(|id| (1..=locations.len() as u64).contains(&id))
        );
        assert!(samples.iter().all(|sample| sample.numbers(2).len() == types.len()));
        Self {
            totals: (0..types.len()).map(|index| samples.iter().map(|sample| sample.numbers(2)[index]).sum()).collect(),
            mappings: mappings.iter().map(|mapping| strings[mapping.number(5) as usize].clone()).collect(),
            types,
            strings,
        }
    }
}
