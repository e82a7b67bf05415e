//! How a call can fail.

use isotach_engine::Refusal;

/// Each is a sentence for a person.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// Likewise, in a way that no schema can forbid: its fields contradict each other, or a file in it has errors.
    #[error("{0}")]
    Unsound(String),
    #[error("{0}")]
    NotFound(String),
    /// It cannot be done as things stand.
    #[error("{0}")]
    Refused(String),
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
    /// The caller is not known.
    #[error("{0}")]
    Unauthenticated(String),
    /// The caller is known, and may not.
    #[error("{0}")]
    Denied(String),
    /// The caller is over a limit on rate.
    #[error("{0}")]
    TooMany(String),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        use Refusal::*;
        let kind = match refusal {
            UnknownWorkflow(_) | UnknownNode(_) | UnknownPool(_) | UnknownBooking(_) | UnknownJob(_)
            | NothingNamed(_) => Error::NotFound,
            Invalid(_) => Error::Invalid,
            _ => Error::Refused,
        };
        kind(refusal.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Error {
        Error::Internal(error.into())
    }
}
