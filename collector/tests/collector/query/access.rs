use lagline_collector::access::{Access, Address, Token};

use super::{Certificates, SECRET, assert_says, echo_server, hello, token};

fn address(scheme: &str, server: &str) -> Address {
    Address::parse(&format!("{scheme}://{server}")).unwrap()
}

#[test]
fn an_address_has_a_host_a_port_and_no_password() {
    for (text, read) in [
        ("node:1", "grpc://node:1"),
        ("grpc+tcp://[::1]:7/", "grpc://[::1]:7"),
        ("grpc+tls://node:1", "grpc+tls://node:1"),
    ] {
        assert_eq!(Address::parse(text).unwrap().to_string(), read);
    }
    for text in ["", "node", ":1", "node:99999", "http://node:1", "grpc://node:1/path", "a b:1"] {
        assert_says(Address::parse(text), &["is no address", "HOST:PORT"]);
    }
    assert_says(Address::parse(&format!("grpc://me:{SECRET}@node:1")), &["LAGLINE_TOKEN"]);
}

#[test]
fn a_token_is_one_word_that_nothing_shows() {
    let shown = format!("{:?} {:?}", Access::default().token(token()), address("grpc", "node:1").token(token()));
    assert!(shown.contains("Token(..)") && !shown.contains(SECRET), "{shown}");
    assert_says(Token::new(" \n"), &["empty"]);
    assert_says(Token::new(&SECRET.repeat(1000)), &["longer than"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{SECRET}\nmore\n")).unwrap();
    assert_says(Token::from_file(&file), &[file.path().to_str().unwrap(), "one word"]);
}

#[tokio::test]
async fn off_loopback_no_socket_is_opened_without_a_token() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        assert_says(Access::default().listen(address).await, &[address, "a token is required"]);
    }
}

#[test]
fn a_token_in_the_clear_is_warned_of_only_off_loopback() {
    let warns = |scheme, server| address(scheme, server).token(token()).warning().is_some();
    assert_eq!([warns("grpc", "node:1"), warns("grpc+tls", "node:1"), warns("grpc", "[::1]:1")], [true, false, false]);
    let warns = |address: &str| Access::default().token(token()).warning(address.parse().unwrap()).is_some();
    assert_eq!([warns("0.0.0.0:1"), warns("127.0.0.1:1")], [true, false]);
}

#[tokio::test]
async fn only_the_very_token_is_let_in() {
    let server = address("grpc", &echo_server(Access::default().token(token())).await);
    assert_says(hello(server.clone()).await, &["a token is required", "LAGLINE_TOKEN"]);
    for wrong in ["open", "open-sesamE", "open-sesame!"] {
        assert_says(hello(server.clone().token(Token::new(wrong).unwrap())).await, &["the token is wrong"]);
    }
    assert_eq!(hello(server.token(token())).await.unwrap(), "hello");
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_for_the_right_host() {
    let (right, other) = (Certificates::for_host("127.0.0.1"), Certificates::for_host("elsewhere"));
    let trusting = |server: &str, them: &Certificates| address("grpc+tls", server).ca_file(them.path("ca")).unwrap();
    let server = echo_server(right.access().token(token())).await;
    assert_says(hello(trusting(&server, &other)).await, &["cannot connect", "certificate", "--tls-ca"]);
    assert_says(hello(address("grpc", &server)).await, &["write grpc+tls://"]);
    assert_says(hello(trusting(&server, &right)).await, &["a token is required"]);
    assert_eq!(hello(trusting(&server, &right).token(token())).await.unwrap(), "hello");

    assert_says(hello(trusting(&echo_server(other.access()).await, &other)).await, &["not valid for name"]);
    assert_says(hello(trusting(&echo_server(Access::default()).await, &right)).await, &["write grpc://"]);
}

#[tokio::test]
async fn an_authoritys_own_certificate_is_explained() {
    let certificates = Certificates::for_host("127.0.0.1");
    let server =
        echo_server(Access::default().tls(certificates.path("ca"), certificates.path("ca-key")).unwrap()).await;
    assert_says(hello(address("grpc+tls", &server).ca_file(certificates.path("ca")).unwrap()).await, &["CA:FALSE"]);
}

#[test]
fn a_wrong_pem_file_is_named() {
    let (one, other) = (Certificates::for_host("one"), Certificates::for_host("other"));
    let tls = |certificate, key| Access::default().tls(certificate, key);
    assert_says(tls(one.path("key"), one.path("key")), &["key.pem", "no PEM certificate"]);
    assert_says(tls(one.path("cert"), one.path("ca")), &["ca.pem", "no unencrypted PEM private key"]);
    assert_says(tls(one.path("cert"), other.path("key")), &["key.pem", "no usable key for", "cert.pem"]);
    assert_says(tls(one.path("absent"), one.path("key")), &["absent.pem"]);
    assert_says(address("grpc+tls", "node:1").ca_file(one.path("key")), &["key.pem", "no PEM certificate"]);
    assert_says(address("grpc", "node:1").ca_file(one.path("ca")), &["write grpc+tls://node:1"]);
}

#[tokio::test]
async fn a_server_that_is_not_there_is_named() {
    // Bound but not listening: the port is ours, and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = socket.local_addr().unwrap().to_string();
    assert_says(hello(address("grpc", &server)).await, &["cannot connect to", &server, "refused"]);
}
