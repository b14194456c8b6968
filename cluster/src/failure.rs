//! Carries a task's error to the client. Ballista passes on only its `Debug` text, inside several others.

use std::fmt;
use std::net::SocketAddr;

use ballista_core::error::BallistaError;
use datafusion::error::DataFusionError;
use lagline::Error;
use lagline::arrow::error::ArrowError;
use lagline::sql::cluster::describe;

const MARK: &str = "lagline: ";
/// The cause for which a client runs its query anew.
pub(crate) const LOST_ROWS: &str = "an executor was lost with some rows";

struct Sealed(String);

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}", serde_json::Value::from(self.0.as_str()))
    }
}

impl fmt::Display for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Sealed {}

/// Makes an error one that [`unseal`] finds. Those by which Ballista knows to try again stay as they are.
pub(crate) fn seal(error: DataFusionError, executor: SocketAddr) -> DataFusionError {
    match final_cause(&error) {
        Some(cause) if cause == LOST_ROWS => DataFusionError::External(Box::new(Sealed(cause))),
        Some(cause) => DataFusionError::External(Box::new(Sealed(format!("executor {executor}: {cause}")))),
        None => error,
    }
}

/// Fails a task of a stage that Ballista has begun again. The next stage would get the rows of both attempts.
pub(crate) fn refuse_repeated_stage(task_id: Option<&str>) -> Result<(), DataFusionError> {
    // As in `TID job/stage.attempt/task.attempt`.
    let attempt = task_id.and_then(|id| id.rsplit('/').nth(1)?.split_once('.')?.1.parse::<u32>().ok());
    let cause = match attempt {
        Some(0) => return Ok(()),
        Some(_) => LOST_ROWS.into(),
        None => format!("the task {task_id:?} does not say which attempt it is"),
    };
    Err(DataFusionError::External(Box::new(Sealed(cause))))
}

fn final_cause(error: &DataFusionError) -> Option<String> {
    match error.find_root() {
        DataFusionError::External(cause) => match cause.downcast_ref() {
            Some(BallistaError::DataFusionError(inner)) => final_cause(inner),
            Some(BallistaError::FetchFailed(..) | BallistaError::IoError(_) | BallistaError::Cancelled) => None,
            Some(BallistaError::ArrowError(inner)) if is_broken_transfer(inner) => Some(LOST_ROWS.into()),
            Some(BallistaError::ArrowError(inner)) => Some(inner.to_string()),
            _ => Some(cause.to_string()),
        },
        DataFusionError::ArrowError(inner, _) if is_broken_transfer(inner) => Some(LOST_ROWS.into()),
        DataFusionError::IoError(_) => None,
        other => Some(describe(other).to_string()),
    }
}

/// Ballista reports an executor that dies in the middle of sending its rows as an error of their format.
fn is_broken_transfer(error: &ArrowError) -> bool {
    matches!(error, ArrowError::IpcError(_))
}

/// The cause in the scheduler's account of a failed query.
pub(crate) fn unseal(account: &str) -> Error {
    let quoted = |(_, rest)| serde_json::Deserializer::from_str(rest).into_iter::<String>().next()?.ok();
    Error::other(account.split_once(MARK).and_then(quoted).unwrap_or_else(|| account.trim().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_that_breaks_has_the_query_run_again() {
        let broken = || ArrowError::IpcError("connection reset".into());
        for error in [broken().into(), DataFusionError::External(Box::new(BallistaError::ArrowError(broken().into())))]
        {
            let sealed = seal(error, ([127, 0, 0, 1], 1).into());
            assert_eq!(unseal(&format!("{sealed:?}")).to_string(), LOST_ROWS);
        }
    }
}
