//! Sets of hours of the UTC day, by which cycles differ.

use std::fmt;
use std::ops::{BitAnd, BitOr};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Hours(u32);

impl Hours {
    pub const NONE: Hours = Hours(0);
    pub const ALL: Hours = Hours((1 << 24) - 1);

    pub fn contains(self, hour: u8) -> bool {
        self.0 & (1 << hour) != 0
    }

    pub fn overlaps(self, other: Hours) -> bool {
        self & other != Hours::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..24).filter(move |&hour| self.contains(hour))
    }

    /// Splits the set so that two hours stay together when `key` is the same for both.
    pub fn split_by<K: PartialEq>(self, mut key: impl FnMut(u8) -> K) -> Vec<Hours> {
        let mut classes: Vec<(K, Hours)> = Vec::new();
        for hour in self.iter() {
            let key = key(hour);
            match classes.iter_mut().find(|(known, _)| *known == key) {
                Some((_, class)) => *class = *class | Hours::from_iter([hour]),
                None => classes.push((key, Hours::from_iter([hour]))),
            }
        }
        classes.into_iter().map(|(_, class)| class).collect()
    }
}

impl FromIterator<u8> for Hours {
    fn from_iter<I: IntoIterator<Item = u8>>(hours: I) -> Hours {
        Hours(hours.into_iter().fold(0, |set, hour| set | 1 << hour))
    }
}

impl BitAnd for Hours {
    type Output = Hours;

    fn bitand(self, other: Hours) -> Hours {
        Hours(self.0 & other.0)
    }
}

impl BitOr for Hours {
    type Output = Hours;

    fn bitor(self, other: Hours) -> Hours {
        Hours(self.0 | other.0)
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hours: Vec<String> = self.iter().map(|hour| format!("{hour:02}")).collect();
        write!(f, "{} UTC", hours.join(", "))
    }
}
