//! `WORKFLOW[/CYCLE][/NAME]`, by which commands point at a cycle, a task or an input.

pub struct Place<'a> {
    pub workflow: Option<&'a str>,
    /// As it was typed, so that the scheduler can say what is wrong with it. An order may give a range.
    pub cycle: Option<&'a str>,
    /// It may hold `/` itself, as `ens/member` does.
    pub name: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub fn of(text: &'a str) -> Place<'a> {
        let split = |path: &'a str| path.split_once('/').unwrap_or((path, ""));
        let given = |part: &'a str| Some(part).filter(|part| !part.is_empty());
        let (workflow, rest) = split(text.trim_end_matches('/'));
        let (cycle, name) = Some(split(rest)).filter(|(first, _)| is_cycle(first)).unwrap_or(("", rest));
        Place { workflow: given(workflow), cycle: given(cycle), name: given(name) }
    }
}

/// A name may begin with a digit, as `10m_wind` does, but hardly with a year and a month.
fn is_cycle(part: &str) -> bool {
    part.bytes().filter(|byte| *byte != b'-').take_while(u8::is_ascii_digit).count() >= 6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_begins_with_a_digit_is_not_taken_for_a_cycle() {
        for (text, expected) in [
            ("", [None, None, None]),
            ("w/", [Some("w"), None, None]),
            ("w/10m_wind", [Some("w"), None, Some("10m_wind")]),
            ("w/00/post", [Some("w"), None, Some("00/post")]),
            ("w/2027010106", [Some("w"), Some("2027010106"), None]),
            ("w/2027-01-01T06Z/ens/member", [Some("w"), Some("2027-01-01T06Z"), Some("ens/member")]),
        ] {
            let Place { workflow, cycle, name } = Place::of(text);
            assert_eq!([workflow, cycle, name], expected, "{text}");
        }
    }
}
