//! Where things are found in the portal.

use isotach_workflow::Time;
use maud::{Markup, html};

use super::times::cycle_name;

/// What an id such as `global/20270101T0600Z/post[step=6]` names.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub workflow: &'a str,
    pub cycle: Time,
    /// Empty for the cycle itself.
    pub name: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(id: &'a str) -> Option<Place<'a>> {
        let (workflow, rest) = id.split_once('/')?;
        let (cycle, name) = rest.split_once('/').unwrap_or((rest, ""));
        let time =
            cycle.parse().ok().filter(|time: &Time| time.compact() == cycle && !workflow.is_empty())?;
        Some(Place { workflow, cycle: time, name })
    }

    pub fn with(self, name: &'a str) -> Place<'a> {
        Place { name, ..self }
    }

    pub fn url(self) -> String {
        let cycle = format!("/cycles/{}/{}", segment(self.workflow), self.cycle.compact());
        self.name
            .split('/')
            .filter(|part| !part.is_empty())
            .fold(cycle, |url, part| url + "/" + &segment(part))
    }

    pub fn id(self) -> String {
        format!("{}/{}/{}", self.workflow, self.cycle.compact(), self.name).trim_end_matches('/').into()
    }

    /// `global 06Z post[step=6]`
    pub fn label(self) -> String {
        format!("{} {} {}", self.workflow, cycle_name(self.cycle), self.name).trim_end().into()
    }

    pub fn link(self) -> Markup {
        html! { a href=(self.url()) { (self.label()) } }
    }
}

pub fn node_url(name: &str) -> String {
    format!("/nodes/{}", segment(name))
}

pub fn user_url(name: &str) -> String {
    format!("/users/{}", segment(name))
}

/// A name as one part of a path.
pub fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Fields that are empty are left out.
pub fn url(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}
