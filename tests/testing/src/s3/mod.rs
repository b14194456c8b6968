//! A real S3-compatible server on loopback, with one bucket, `s3://bucket`.

mod relay;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub use self::relay::Relay;
use crate::{output_of, repository};

/// The access key of the server's one user.
pub const KEY: &str = "key-for-the-tests";
/// That user's secret.
pub const SECRET: &str = "secret-for-the-tests";
const PORT_OPTIONS: [&str; 4] = ["s3", "master", "volume", "filer"];

/// SeaweedFS, until this is dropped. Use it only inside `needs_s3!`.
pub struct Server {
    process: Child,
    folder: PathBuf,
    /// For each of [`PORT_OPTIONS`]: HTTP, then gRPC.
    ports: [u16; 8],
    /// What lagline's requests pass through.
    pub relay: Relay,
}

impl Server {
    /// Starts it, and waits until it takes objects.
    pub fn start() -> Self {
        Self::behind(listener())
    }

    /// Runs the calling test in a process of its own, whose environment leads to a new server.
    pub fn for_this_process(test: impl FnOnce(&Self)) {
        const PORT: &str = "LAGLINE_TEST_S3_PORT";
        match std::env::var(PORT) {
            Ok(port) => test(&Self::behind(TcpListener::bind(format!("127.0.0.1:{port}")).expect("a free port"))),
            Err(_) => {
                let port = port_of(&listener());
                crate::run_alone(|child| aim(child.env(PORT, port.to_string()), port));
            }
        }
    }

    fn behind(front: TcpListener) -> Self {
        let weed = output_of(&mut Command::new(repository("scripts/seaweedfs")));
        let ports = [(); 8].map(|()| listener()).map(|listener| port_of(&listener));
        let folder = std::env::temp_dir().join(format!("lagline-s3-{}-{}", std::process::id(), ports[0]));
        let user = format!(r#""name": "tests", "credentials": [{{"accessKey": "{KEY}", "secretKey": "{SECRET}"}}]"#);
        let users = format!(r#"{{"identities": [{{{user}, "actions": ["Admin"]}}]}}"#);
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join("users"), users)).expect("a folder");

        let mut command = Command::new(weed.trim());
        command.args(["-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args(["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"]);
        command.args(["-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"]);
        command.args(["-s3", "-s3.config=users", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        for (part, ports) in PORT_OPTIONS.iter().zip(ports.chunks(2)) {
            command.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        command.env_clear().env("HOME", &folder).current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        let process = command.spawn().expect("weed runs");
        let server = Self { process, folder, ports, relay: Relay::start(front, ports[0]) };
        for (key, body) in [("", &[][..]), (".ready", &["--data", "x"])] {
            let is_made = (0..600).any(|_| {
                std::thread::sleep(Duration::from_millis(100));
                matches!(server.request(key, &[&["--request", "PUT"], body].concat()).0, 200 | 409)
            });
            assert!(is_made, "the server did not start");
        }
        server
    }

    /// Makes `command` use this server, and no other.
    pub fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        aim(command, self.relay.port());
        command
    }

    /// The status and the body of a request that curl makes with these options.
    pub fn request(&self, key: &str, options: &[&str]) -> (u16, Vec<u8>) {
        let mut curl = Command::new("curl");
        curl.args(["-q", "--silent", "--globoff", "--noproxy", "*", "--write-out", "%{stderr}%{http_code}"]);
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY}:{SECRET}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(options);
        let url = format!("http://127.0.0.1:{}/bucket/{key}", self.ports[0]);
        let output = curl.arg(url.trim_end_matches('/')).output().expect("curl runs");
        (String::from_utf8_lossy(&output.stderr).parse().unwrap_or(0), output.stdout)
    }

    /// Copies a file or a folder to `key`.
    pub fn upload(&self, path: &Path, key: &str) {
        let Ok(entries) = path.read_dir() else {
            return assert_eq!(self.request(key, &["--upload-file", &path.to_string_lossy()]).0, 200, "{key}");
        };
        for entry in entries.flatten() {
            self.upload(&entry.path(), &format!("{key}/{}", entry.file_name().display()));
        }
    }

    /// Copies all under `prefix` into a folder.
    pub fn download(&self, prefix: &str, folder: &Path) {
        for key in self.keys(prefix) {
            let path = folder.join(&key[prefix.len() + 1..]);
            assert_eq!(self.request(&key, &["--create-dirs", "--output", &path.to_string_lossy()]).0, 200, "{key}");
        }
    }

    /// The first thousand keys under `prefix`.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let (status, listing) = self.request("", &[]);
        assert_eq!(status, 200);
        let (listing, prefix) = (String::from_utf8_lossy(&listing), format!("{prefix}/"));
        let keys = listing.split("<Key>").skip(1).filter_map(|rest| rest.split('<').next());
        keys.filter(|key| key.starts_with(&prefix) && !key.ends_with('/')).map(String::from).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        let _ = std::fs::remove_dir_all(&self.folder);
        for (part, ports) in PORT_OPTIONS.iter().zip(self.ports.chunks(2)) {
            let _ = std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", ports[1]));
        }
    }
}

/// Gives `command` credentials and an endpoint on loopback, in place of any that it would inherit.
pub fn aim(command: &mut Command, port: u16) {
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("AWS_") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"));
    command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_REGION", "us-east-1")]);
}

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").expect("a free port")
}

fn port_of(listener: &TcpListener) -> u16 {
    listener.local_addr().expect("a listener has an address").port()
}
