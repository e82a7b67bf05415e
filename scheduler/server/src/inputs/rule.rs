//! The arrival rule: a file has arrived when it is whole and its writer is done.
//!
//! It is a function of observations and of the times at which they were made, and does no IO.

use std::fmt;

use isotach_workflow::{InputFile, Span, Time};

use super::wmo::{Content, Format};

const BRIEF_SETTLE: Span = Span::SECOND;

/// Differs whenever a file has been written to or replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    /// Seconds and nanoseconds of the status change time, which a copy cannot set back.
    pub changed: (i64, i64),
}

#[derive(Clone, Debug)]
pub enum Observation {
    Missing,
    /// Something is there that cannot be read as a file, for this reason.
    Unreadable(String),
    File(Facts),
}

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub stamp: Stamp,
    /// Since its last change, going by the file system's clock, which may be wrong.
    pub age: Span,
    pub content: Content,
    pub renamed: Renamed,
    /// The age of its marker, if one is declared and there.
    pub marker_age: Option<Span>,
}

/// Whether a file came by a rename, as it now stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renamed {
    No,
    /// Its folder was made and changed again within one tick of the clock, before we could listen.
    /// Rarely, a file written in place leaves the same traces, so it still settles, but briefly.
    Probably,
    Yes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Arrived {
        ago: Span,
    },
    /// If nothing more happens to the file, it will have settled after `left`.
    Settling {
        left: Span,
    },
    Waiting(Reason),
}

/// Why a file has not arrived. Displayed, it completes a sentence that begins with the file's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Missing,
    Unreadable(String),
    Empty,
    NoMessage(Format),
    CutShort {
        format: Format,
        message: u32,
    },
    Damaged {
        format: Format,
        message: u32,
    },
    ShortOfHeader {
        format: &'static str,
        stated: Option<u64>,
    },
    Unclosed,
    TooSmall {
        size: u64,
        least: u64,
    },
    /// Neither of the declared signs that the writer is done; `messages` is the count found and wanted.
    Unconfirmed {
        marker: Option<String>,
        messages: Option<(u32, u32)>,
    },
    Unsettled(Span),
    BeingWritten,
    NoAnswer,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reason::Missing => write!(f, "does not exist"),
            Reason::Unreadable(why) => write!(f, "cannot be read: {why}"),
            Reason::Empty => write!(f, "is empty"),
            Reason::NoMessage(format) => write!(f, "is named as {} but holds no message", format.word()),
            Reason::CutShort { format, message } => {
                write!(f, "is incomplete: it is cut short inside {} message {message}", format.word())
            }
            Reason::Damaged { format, message } => {
                write!(f, "is damaged: {} message {message} does not end where it says", format.word())
            }
            Reason::ShortOfHeader { format, stated: Some(stated) } => {
                write!(
                    f,
                    "is incomplete: it is shorter than the {stated} bytes that its {format} header states"
                )
            }
            Reason::ShortOfHeader { format, stated: None } => {
                write!(f, "is incomplete: it is cut short inside its {format} header")
            }
            Reason::Unclosed => {
                write!(f, "is incomplete: its writer has not closed it, says its HDF5 header")
            }
            Reason::TooSmall { size, least } => {
                write!(f, "is too small: it has {size} of at least {least} bytes")
            }
            Reason::Unconfirmed { marker, messages } => {
                let count = messages.map(|(found, wanted)| format!("holds {found} of {wanted} messages"));
                let marker = marker.as_ref().map(|marker| format!("waits for its marker {marker}"));
                f.write_str(&count.into_iter().chain(marker).collect::<Vec<_>>().join(" and "))
            }
            Reason::Unsettled(settle) => write!(f, "is settling: it must stay unchanged for {settle}"),
            Reason::BeingWritten => write!(f, "is still being written"),
            Reason::NoAnswer => write!(f, "cannot be read: its file system does not answer"),
        }
    }
}

/// What earlier looks at one file have shown.
#[derive(Debug, Default)]
pub struct Arrival {
    previous_look: Option<Time>,
    /// The file as last seen, and since when it has been so.
    unchanged: Option<(Stamp, Time)>,
    /// The file as the first look after the cut-off found it.
    at_cutoff: Option<Stamp>,
    probably_renamed: Option<Stamp>,
}

impl Arrival {
    /// Judges a look made at `now`, on a clock that never steps. `cut_off` says that it began after the
    /// cut-off; `Settling` then lasts no longer than `settle`. `has_writer` is costly, and is asked last.
    pub fn judge(
        &mut self,
        input: &InputFile,
        now: Time,
        seen: Observation,
        cut_off: bool,
        has_writer: impl FnOnce() -> bool,
    ) -> Verdict {
        let previous_look = self.previous_look.replace(now);
        let facts = match seen {
            Observation::File(facts) => facts,
            Observation::Missing => return Verdict::Waiting(Reason::Missing),
            Observation::Unreadable(why) => return Verdict::Waiting(Reason::Unreadable(why)),
        };
        let quiet = now - self.unchanged_since(&facts, now, previous_look);
        let changed_since_cutoff = cut_off && *self.at_cutoff.get_or_insert(facts.stamp) != facts.stamp;
        if facts.renamed == Renamed::Probably {
            self.probably_renamed = Some(facts.stamp);
        }
        let is_brief = self.probably_renamed == Some(facts.stamp);
        let settle = if is_brief { input.settle.min(BRIEF_SETTLE) } else { input.settle };

        if let Some(flaw) = flaw(input, facts.stamp.size, facts.content) {
            Verdict::Waiting(flaw)
        } else if input.marker.is_some() || input.messages.is_some() {
            judge_declared_signs(input, &facts, quiet)
        } else if facts.renamed == Renamed::Yes || input.vouched_for {
            Verdict::Arrived { ago: quiet }
        } else if quiet < settle && !changed_since_cutoff {
            Verdict::Settling { left: settle - quiet }
        } else if quiet < settle || has_writer() {
            Verdict::Waiting(Reason::BeingWritten)
        } else {
            Verdict::Arrived { ago: quiet }
        }
    }

    /// A change that we see happened between the previous look and this one, whatever a file server's
    /// clock says of it.
    fn unchanged_since(&mut self, facts: &Facts, now: Time, previous_look: Option<Time>) -> Time {
        let since = match self.unchanged {
            Some((stamp, since)) if stamp == facts.stamp => since,
            _ => (now - facts.age).max(previous_look.unwrap_or(Time::MIN)).min(now),
        };
        self.unchanged = Some((facts.stamp, since));
        since
    }
}

/// What keeps the file from being whole.
pub fn flaw(input: &InputFile, size: u64, content: Content) -> Option<Reason> {
    let of_content = match content {
        _ if size == 0 && input.min_size != Some(0) => Some(Reason::Empty),
        Content::Other | Content::Dataset => Format::named_by(&input.path).map(Reason::NoMessage),
        Content::Messages(_) => None,
        Content::CutShort { format, message } => Some(Reason::CutShort { format, message }),
        Content::Damaged { format, message } => Some(Reason::Damaged { format, message }),
        Content::ShortOfHeader { format, stated } => Some(Reason::ShortOfHeader { format, stated }),
        Content::Unclosed => Some(Reason::Unclosed),
    };
    of_content.or(input.min_size.filter(|&least| size < least).map(|least| Reason::TooSmall { size, least }))
}

fn judge_declared_signs(input: &InputFile, facts: &Facts, quiet: Span) -> Verdict {
    let found = facts.content.messages();
    if input.messages.is_some_and(|wanted| found >= wanted) {
        Verdict::Arrived { ago: quiet }
    } else if let Some(marker_age) = facts.marker_age {
        Verdict::Arrived { ago: quiet.min(marker_age).max(Span::ZERO) }
    } else {
        Verdict::Waiting(Reason::Unconfirmed {
            marker: input.marker.as_ref().map(|marker| marker.display().to_string()),
            messages: input.messages.map(|wanted| (found, wanted)),
        })
    }
}
