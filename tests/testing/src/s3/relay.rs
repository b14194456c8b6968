//! Stands between a client and the server, to count what is fetched and to spoil answers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Meddler = Box<dyn FnMut(&str, &mut Vec<u8>) + Send>;

/// It passes on every connection, for as long as the process runs.
#[derive(Clone)]
pub struct Relay {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    fetched: usize,
    meddler: Option<Meddler>,
}

impl Relay {
    pub(super) fn start(front: TcpListener, server_port: u16) -> Self {
        let relay = Self { port: super::port_of(&front), state: Arc::default() };
        let shared = relay.clone();
        std::thread::spawn(move || {
            for client in front.incoming().flatten() {
                let relay = shared.clone();
                std::thread::spawn(move || relay.join(&client, &TcpStream::connect(("127.0.0.1", server_port))?));
            }
        });
        relay
    }

    /// Where clients connect.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The bytes of all answers since the last call.
    pub fn take_fetched(&self) -> usize {
        std::mem::take(&mut lock(&self.state).fetched)
    }

    /// From now on `meddler` gets the head of each request that the server has dealt with, and the start of its answer.
    /// It may change that, or clear it to cut the connection.
    pub fn meddle(&self, meddler: impl FnMut(&str, &mut Vec<u8>) + Send + 'static) {
        lock(&self.state).meddler = Some(Box::new(meddler));
    }

    fn join(&self, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
        let request = Mutex::new(None);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pass(client, server, |bytes| {
                    if ["GET /", "PUT /", "POST /", "HEAD /", "DELETE /"]
                        .iter()
                        .any(|verb| bytes.starts_with(verb.as_bytes()))
                    {
                        *lock(&request) = Some(String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]).into_owned());
                    }
                })
            });
            pass(server, client, |bytes| {
                let mut state = lock(&self.state);
                state.fetched += bytes.len();
                if let (Some(request), Some(meddler)) = (lock(&request).take(), &mut state.meddler) {
                    meddler(&request, bytes);
                }
            })
        })
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, mut look: impl FnMut(&mut Vec<u8>)) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    to.set_nodelay(true)?;
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let mut bytes = buffer[..count].to_vec();
        look(&mut bytes);
        if bytes.is_empty() || to.write_all(&bytes).is_err() {
            break;
        }
    }
    from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
