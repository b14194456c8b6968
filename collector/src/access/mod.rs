//! Who may call a server, and how a client reaches one.

mod address;
mod guard;
mod peer;
mod server;
mod tls;
mod token;

pub use address::Address;
pub use peer::Peer;
pub use server::Access;
pub use token::Token;

use std::error::Error;

/// The innermost cause. The layers around it say no more than "transport error".
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
