//! Which user is at the other end of a connection within this machine. Linux lists each socket with its user.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::TcpStream;

/// An IPv6 socket can have a mapped IPv4 address, so either end can be in either table.
const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// A table is read in pieces, and can skip a socket while others close.
const READINGS: usize = 3;

/// Who holds the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// The user of this process.
    SameUser,
    /// Another user of this machine.
    OtherUser,
    /// It is on another machine, has been closed or not yet accepted, or the system does not tell.
    Unknown,
}

impl Peer {
    /// Asks the kernel. Any failure gives [`Unknown`](Self::Unknown).
    pub async fn of(connection: &TcpStream) -> Self {
        let (Ok(near), Ok(far)) = (connection.local_addr(), connection.peer_addr()) else { return Self::Unknown };
        let search = move || (0..READINGS).find_map(|_| users(near, far).ok()?);
        match tokio::task::spawn_blocking(search).await {
            // Once a connection has been reset, its addresses may be those of a newer one.
            _ if connection.peer_addr().is_err() => Self::Unknown,
            Ok(Some((own, other))) if own == other => Self::SameUser,
            Ok(Some(_)) => Self::OtherUser,
            _ => Self::Unknown,
        }
    }

    /// Whether this system tells its users' sockets apart.
    pub(super) fn can_be_told() -> bool {
        File::open(TABLES[0]).is_ok()
    }
}

/// The users of the two ends.
fn users(near: SocketAddr, far: SocketAddr) -> io::Result<Option<(u32, u32)>> {
    let (near, far, mut own, mut other) = (canonical(near), canonical(far), None, None);
    for table in TABLES.iter().filter_map(|path| File::open(path).ok()) {
        for line in BufReader::new(table).lines() {
            match open_socket(&line?) {
                Some((ends, user)) if ends == (near, far) => own = Some(user),
                Some((ends, user)) if ends == (far, near) => other = Some(user),
                _ => continue,
            }
            if let Some(users) = own.zip(other) {
                return Ok(Some(users).filter(|(own, _)| !is_overflow_user(*own)));
            }
        }
    }
    Ok(None)
}

/// A line's local and remote address, and its user. A socket that no process holds has no inode, and shows as root's.
fn open_socket(line: &str) -> Option<((SocketAddr, SocketAddr), u32)> {
    let mut cells = line.split_whitespace();
    let (local, remote, user, inode) = (cells.nth(1)?, cells.next()?, cells.nth(4)?, cells.nth(1)?);
    Some(((address(local)?, address(remote)?), user.parse().ok()?)).filter(|_| inode != "0")
}

/// The IP address is written as 32-bit words in the machine's byte order.
fn address(cell: &str) -> Option<SocketAddr> {
    let (ip, port) = cell.split_once(':')?;
    let word = |index: usize| u32::from_str_radix(ip.get(8 * index..8 * index + 8)?, 16).ok().map(u32::to_ne_bytes);
    let ip: IpAddr = match ip.len() {
        8 => Ipv4Addr::from(word(0)?).into(),
        _ => Ipv6Addr::from(<[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].as_flattened()).ok()?).into(),
    };
    Some(canonical(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?)))
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// A user namespace, as in a container, shows all the users that it lacks under one number.
fn is_overflow_user(user: u32) -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    user == read("/proc/sys/kernel/overflowuid").trim().parse().unwrap_or(65534)
        && read("/proc/self/uid_map").split_whitespace().nth(2).is_some_and(|count| count.parse() != Ok(u32::MAX))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    /// The client's end and the server's. `None` if the machine lacks that kind of address.
    async fn connection(listen: &str, call: &str) -> Option<(TcpStream, TcpStream)> {
        let listener = TcpListener::bind((listen, 0)).await.ok()?;
        let client = TcpStream::connect((call, listener.local_addr().ok()?.port())).await.ok()?;
        Some((client, listener.accept().await.ok()?.0))
    }

    #[tokio::test]
    async fn both_ends_know_their_user_by_any_kind_of_address() {
        let (v4, mapped) = ("127.0.0.1", "::ffff:127.0.0.1");
        for (listen, call) in [(v4, v4), ("::1", "::1"), (v4, mapped), (mapped, v4), (mapped, mapped)] {
            let Some((client, server)) = connection(listen, call).await else {
                assert_ne!((listen, call), (v4, v4));
                continue;
            };
            assert_eq!([Peer::of(&client).await, Peer::of(&server).await], [Peer::SameUser; 2], "{call} to {listen}");
        }
    }

    #[tokio::test]
    async fn a_peer_that_has_closed_is_unknown() {
        let (client, server) = connection("127.0.0.1", "127.0.0.1").await.expect("loopback");
        drop(client);
        assert_eq!(Peer::of(&server).await, Peer::Unknown);
    }
}
