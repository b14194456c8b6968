//! What a server and a query's process say to each other: protobuf messages, each after its length.

use std::io::Read;

use arrow_flight::FlightData;
use bytes::Bytes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Clone, PartialEq, Message)]
pub(super) struct Question {
    /// A Flight SQL command.
    #[prost(bytes = "vec", tag = "1")]
    pub(super) command: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub(super) memory_limit: u64,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub(super) enum Reply {
    /// The columns, or some rows.
    #[prost(message, tag = "1")]
    Data(FlightData),
    /// The query is wrong.
    #[prost(string, tag = "2")]
    Refusal(String),
    #[prost(string, tag = "3")]
    Failure(String),
    /// Without it, the rows are not whole.
    #[prost(message, tag = "4")]
    End(()),
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(oneof = "Reply", tags = "1, 2, 3, 4")]
    reply: Option<Reply>,
}

pub(super) fn encode(message: &impl Message) -> Vec<u8> {
    let mut frame = (message.encoded_len() as u64).to_be_bytes().to_vec();
    message.encode(&mut frame).expect("a vector grows as needed");
    frame
}

pub(super) fn encode_reply(reply: Reply) -> Vec<u8> {
    encode(&Envelope { reply: Some(reply) })
}

/// `None` unless a whole one comes.
pub(super) fn read_question(mut input: impl Read) -> Option<Question> {
    let (mut length, mut body) = ([0; 8], Vec::new());
    input.read_exact(&mut length).ok()?;
    input.take(u64::from_be_bytes(length)).read_to_end(&mut body).ok()?;
    decode(u64::from_be_bytes(length), body)
}

/// `None` unless a whole one comes.
pub(super) async fn read_reply(input: &mut (impl AsyncRead + Unpin)) -> Option<Reply> {
    let (length, mut body) = (input.read_u64().await.ok()?, Vec::new());
    input.take(length).read_to_end(&mut body).await.ok()?;
    decode::<Envelope>(length, body)?.reply
}

fn decode<M: Message + Default>(length: u64, body: Vec<u8>) -> Option<M> {
    (body.len() as u64 == length).then(|| M::decode(Bytes::from(body)).ok())?
}
