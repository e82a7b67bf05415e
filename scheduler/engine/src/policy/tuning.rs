//! A policy's settings by name.

use std::fmt::Display;
use std::str::FromStr;

use isotach_workflow::Span;

use super::{Borrowers, Passing, Policy, Promised, Protection, Queueing, Victims};
use crate::Eviction;
use crate::capacity::Placement;

/// The settings that are chances, or parts of a whole.
const AT_MOST_ONE: [&str; 4] = ["confidence", "running_confidence", "notice_patience", "big"];

trait Setting {
    fn show(&self) -> String;
    fn set(&mut self, text: &str) -> Result<(), String>;
}

impl Policy {
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        self.clone().fields().into_iter().map(|(key, setting)| (key, setting.show())).collect()
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let protected = self.protects;
        let mut fields = self.fields();
        let keys: Vec<&str> = fields.iter().map(|&(key, _)| key).collect();
        let Some((_, setting)) = fields.iter_mut().find(|(own, _)| *own == key) else {
            return Err(format!("this policy has no setting `{key}`: it has {}", keys.join(", ")));
        };
        let value = value.trim();
        if AT_MOST_ONE.contains(&key) && value.parse().is_ok_and(|number: f64| number > 1.0) {
            return Err(format!("{key}: `{value}` is more than 1"));
        }
        setting.set(value).map_err(|cause| format!("{key}: {cause}"))?;
        if self.protects != protected {
            self.follow_protects();
        }
        Ok(())
    }

    fn fields(&mut self) -> Vec<(&'static str, &mut dyn Setting)> {
        let mut fields: Vec<(&'static str, &mut dyn Setting)> = Vec::new();
        if let Some(protects) = &mut self.protects {
            fields.push(("protect", protects));
        }
        match &mut self.protection {
            Protection::None => {}
            Protection::Rectangles(margins) => {
                fields.push(("before", &mut margins.before));
                fields.push(("after", &mut margins.after));
                fields.push(("height", &mut margins.height));
            }
            Protection::Graph(notice) => {
                fields.push(("notice_slack", &mut notice.slack));
                fields.push(("notice_slack_share", &mut notice.slack_share));
                fields.push(("notice_patience", &mut notice.patience));
            }
        }
        match &mut self.queueing {
            Queueing::Backfill(rules) => {
                if let Passing::Around { whom, most } = &mut rules.passing {
                    fields.push(("promises", most));
                    if let Promised::Wide { share } = whom {
                        fields.push(("big", share));
                    }
                }
                if rules.borrowers != Borrowers::None {
                    fields.push(("borrowers", &mut rules.borrowers));
                }
            }
            Queueing::Packing(packing) => {
                fields.push(("depth", &mut packing.depth));
                fields.push(("quick", &mut packing.quick));
                fields.push(("patience", &mut packing.patience));
                fields.push(("backlog_patience", &mut packing.backlog_patience));
                fields.push(("most_patience", &mut packing.most_patience));
                fields.push(("holders", &mut packing.holders));
                fields.push(("boldness", &mut packing.boldness));
                fields.push(("crowded", &mut packing.crowded));
                fields.push(("crowded_patience", &mut packing.crowded_patience));
                fields.push(("displace", &mut packing.displace));
                fields.push(("confidence", &mut packing.confidence));
                fields.push(("running_confidence", &mut packing.running_confidence));
                fields.push(("odds", &mut packing.odds));
                fields.push(("trial", &mut packing.trial));
                fields.push(("trial_for", &mut packing.trial_for));
                fields.push(("repack", &mut packing.repack));
            }
        }
        fields.push(("placement", &mut self.placement));
        if let Victims::Youngest { first } = &mut self.victims {
            fields.push(("evict_first", first));
        }
        fields
    }
}

/// A quantity that cannot be negative.
trait Quantity: FromStr<Err: Display> + Display + Default + PartialOrd {
    fn is_finite(&self) -> bool {
        true
    }
}

impl Quantity for Span {}
impl Quantity for usize {}
impl Quantity for bool {}
impl Quantity for f64 {
    fn is_finite(&self) -> bool {
        f64::is_finite(*self)
    }
}

impl<T: Quantity> Setting for T {
    fn show(&self) -> String {
        self.to_string()
    }

    fn set(&mut self, text: &str) -> Result<(), String> {
        match text.parse::<T>() {
            Ok(value) if !value.is_finite() => return Err(format!("`{text}` is not a finite number")),
            Ok(value) if value >= T::default() => *self = value,
            Ok(_) => return Err(format!("`{text}` is less than zero")),
            Err(cause) => return Err(format!("`{text}`: {cause}")),
        }
        Ok(())
    }
}

impl Setting for Placement {
    fn show(&self) -> String {
        self.name().to_owned()
    }

    fn set(&mut self, text: &str) -> Result<(), String> {
        Placement::named(text).map(|placement| *self = placement)
    }
}

impl Setting for Borrowers {
    fn show(&self) -> String {
        match self {
            Borrowers::Only(kind) => kind.name(),
            Borrowers::None => "none",
            Borrowers::All => "all",
        }
        .to_owned()
    }

    fn set(&mut self, text: &str) -> Result<(), String> {
        *self = evictable_kind(text, "all")?.map_or(Borrowers::All, Borrowers::Only);
        Ok(())
    }
}

impl Setting for Option<Eviction> {
    fn show(&self) -> String {
        self.map_or("any", Eviction::name).to_owned()
    }

    fn set(&mut self, text: &str) -> Result<(), String> {
        *self = evictable_kind(text, "any")?;
        Ok(())
    }
}

fn evictable_kind(text: &str, either: &str) -> Result<Option<Eviction>, String> {
    match text.parse() {
        Ok(kind @ (Eviction::Requeue | Eviction::Checkpoint)) => Ok(Some(kind)),
        _ if text.eq_ignore_ascii_case(either) => Ok(None),
        _ => Err(format!("`{text}` is not one of requeue, checkpoint and {either}")),
    }
}
