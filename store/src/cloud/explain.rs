//! Says why a request failed. The library's own text quotes addresses and answers, which can hold credentials.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use object_store::Error;
use object_store::client::HttpError;
use url::Url;

use super::failure;

/// Where a cloud's machines get their credentials, which the library tries when the environment has none.
const METADATA_HOSTS: [&str; 2] = ["169.254.169.254", "metadata.google.internal"];
const SECRET_WORDS: [&str; 5] = ["KEY", "SECRET", "TOKEN", "PASSWORD", "SAS"];

pub(super) fn explain(error: Error) -> io::Error {
    // The library keeps the status and the address of a request private, but for its text.
    let text = error.to_string();
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    let code = code.filter(|code| code.len() < 64 && code.bytes().all(|byte| byte.is_ascii_alphabetic()));
    let answer = code.map(String::from).or(status.map(|status| format!("HTTP {status}"))).unwrap_or_default();
    let url = text.split_once("Error performing ").and_then(|(_, rest)| Url::parse(rest.split(' ').nth(1)?).ok());
    let host = url.as_ref().and_then(Url::host_str).unwrap_or("the server");
    let port = url.as_ref().and_then(Url::port).map(|port| format!(":{port}")).unwrap_or_default();
    let causes = || std::iter::successors(Some::<&dyn StdError>(&error), |&cause| cause.source());

    let (kind, cause) = match (&error, status) {
        _ if METADATA_HOSTS.contains(&host) => {
            (ErrorKind::PermissionDenied, "the environment has no credentials, and this machine has no role".into())
        }
        _ if matches!(code, Some("NoSuchBucket" | "ContainerNotFound")) => (ErrorKind::Other, "no such bucket".into()),
        (Error::NotFound { .. }, _) => (ErrorKind::NotFound, "no such object".into()),
        (Error::Precondition { .. }, _) => (ErrorKind::Other, "it changed while it was being read".into()),
        (_, Some(401 | 403)) => {
            (ErrorKind::PermissionDenied, format!("access refused ({answer}); check the credentials and their rights"))
        }
        _ if code == Some("AuthorizationHeaderMalformed") || text.contains("redirect without LOCATION") => {
            (ErrorKind::Other, "the bucket is in another region; set AWS_REGION".into())
        }
        _ if !answer.is_empty() => (ErrorKind::Other, format!("{host}{port} answered {answer}")),
        _ => {
            let root = without_secrets(causes().last().map(ToString::to_string).unwrap_or_default());
            match causes().any(|cause| cause.is::<HttpError>()) {
                true => (ErrorKind::Other, format!("cannot reach {host}{port}: {root}")),
                false => (ErrorKind::Other, root),
            }
        }
    };
    failure(kind, cause)
}

pub(super) fn wrong_setting(error: &Error) -> String {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    format!("the environment's settings for object storage cannot be used: {}", without_secrets(cause))
}

fn without_secrets(mut text: String) -> String {
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        // A short value, such as `1`, is no secret, and would be found in any text.
        if value.len() >= 8 && SECRET_WORDS.iter().any(|word| name.contains(word)) {
            text = text.replace(&*value, &format!("${name}"));
        }
    }
    text
}
