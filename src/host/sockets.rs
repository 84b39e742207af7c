//! Whom a process's sockets talk to.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use super::text;

/// The inode and the peer of each socket of `protocol` in the thread's network namespace.
///
/// A server's peers come and go, so its side of a connection is named by its own port.
pub fn socket_peers(tid: u32, protocol: &str) -> Vec<(u64, String)> {
    let file = match protocol {
        "TCP" => "tcp",
        "TCPv6" => "tcp6",
        "UDP" => "udp",
        "UDPv6" => "udp6",
        _ if protocol.starts_with("UNIX") => "unix",
        _ => return Vec::new(),
    };
    let table = text(format_args!("proc/{tid}/net/{file}")).unwrap_or_default();
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|line| line.split_ascii_whitespace().collect()).collect();
    if file == "unix" {
        let named = |row: &Vec<&str>| Some((row.get(6)?.parse().ok()?, row.get(7..)?.join(" ")));
        return rows.iter().filter_map(named).filter(|(_, path)| !path.is_empty()).collect();
    }
    let socket = |row: &Vec<&str>| Some((row.get(9)?.parse().ok()?, address(row[1])?, address(row[2])?));
    let sockets: Vec<_> = rows.iter().filter_map(socket).collect();
    let served: HashSet<_> =
        sockets.iter().filter(|(.., peer)| peer.port() == 0).map(|(_, own, _)| own.port()).collect();
    let describe = |(inode, own, peer): (u64, SocketAddr, SocketAddr)| match served.contains(&own.port()) {
        true => (inode, format!("clients of {own}")),
        false => (inode, peer.to_string()),
    };
    sockets.into_iter().map(describe).collect()
}

/// `0100007F:1F90`: the address as 32-bit words in the machine's byte order, and the port.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(host.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_client_is_named_by_its_server_and_a_server_by_its_port() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let (client, (accepted, _)) = (TcpStream::connect(server).unwrap(), listener.accept().unwrap());
        let peers = socket_peers(std::process::id(), "TCP");
        let peer = |socket: &TcpStream| {
            let link = super::super::task_path("self", format_args!("fd/{}", socket.as_raw_fd()));
            let inode = link.metadata().unwrap().ino();
            peers.iter().find(|(known, _)| *known == inode).unwrap().1.clone()
        };
        assert_eq!([peer(&client), peer(&accepted)], [server.to_string(), format!("clients of {server}")]);
    }
}
