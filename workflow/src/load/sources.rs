//! Reads where an input comes from: its files, the means by which they come, and its alternatives.

use std::sync::Arc;

use super::keys::{ALTERNATIVE, Keys};
use super::values;
use crate::each::Params;
use crate::graph::{Context, SourceRule, is_glob, split_glob};
use crate::pattern::Pattern;
use crate::problem::Problem;
use crate::yaml::Node;
use crate::{
    Auth, Files, Http, InputFile, MOST_FILES, Means, Probe, Problems, Quota, Span, Subscription, Wis2,
};

pub(super) const AUTH: Keys = Keys { what: "`auth`", known: &[&["secret", "user", "header"]] };
pub(super) const WIS2: Keys =
    Keys { what: "`wis2`", known: &[&["broker", "topic", "hosts", "data_id", "window", "auth"]] };

const DEFAULT_SETTLE: Span = Span::from_secs(10);
const DEFAULT_POLL: Span = Span::from_secs(30);
const DEFAULT_PROBE_LIMIT: Span = Span::from_secs(300);
const SHORTEST_POLL: Span = Span::from_millis(10);
/// Begins a `marker` that lies beside the file on its server.
const SAME_URL: &str = "{url}";
const MOST_ALTERNATIVES: usize = 16;

/// The value of a key of an input, or of one of its alternatives.
type Get<'d, 'g> = &'g dyn Fn(&str) -> Option<Node<'d>>;

pub(super) struct Reader<'r> {
    pub name: &'r str,
    pub params: &'r Params,
    /// Whether an earlier error may have hidden a key or a parameter.
    pub is_shaky: bool,
    pub has_cutoff: bool,
    pub problems: &'r mut Problems,
}

impl Reader<'_> {
    /// The input's own source, and then those of its `else`.
    pub fn sources<'d>(&mut self, input: Node<'d>, get: Get<'d, '_>) -> Vec<SourceRule> {
        let mut sources = vec![self.source(input, get)];
        for (index, node) in get("else").into_iter().flat_map(Node::items).enumerate() {
            if index == MOST_ALTERNATIVES {
                self.problems.push(node.error(format!("the limit is {MOST_ALTERNATIVES} alternatives")));
                break;
            }
            if self.problems.take(node.mapping("else: {file: spare.grib2}")).is_none() {
                continue;
            }
            self.is_shaky |= !ALTERNATIVE.check(node, self.problems);
            let after = self.value(node.get("after"), Node::parse::<Span>);
            let degrades = self.value(node.get("degrades"), yes_or_no).unwrap_or(true);
            let own_file = get("file").and_then(Node::as_text);
            if node.get("url").is_some() && node.get("file").is_some_and(|it| it.as_text() == own_file) {
                let help = "for a mirror of the same data, list both under the input's `url`";
                self.refuse(node.error("an alternative needs a `file` of its own").hint(help));
            }
            if node.get("after").is_none() && !self.has_cutoff {
                let help = "give it an `after`, like `after: 4h`, or give the input a `cutoff`";
                self.refuse(node.error("this alternative would never be tried").hint(help));
            }
            sources.push(SourceRule { after, degrades, ..self.source(node, &|key| node.get(key)) });
        }
        sources
    }

    fn source<'d>(&mut self, owner: Node<'d>, get: Get<'d, '_>) -> SourceRule {
        self.check_company(owner, get);
        let is_remote = |marker: &Node| {
            get("url").is_some() && (marker.key().contains("://") || marker.key().starts_with(SAME_URL))
        };
        let (remote_marker, marker) =
            (get("marker").filter(is_remote), get("marker").filter(|it| !is_remote(it)));
        let signs = InputFile {
            messages: self.value(get("messages"), |node| node.number(1, u32::MAX)),
            settle: self.value(get("settle"), values::length).unwrap_or(DEFAULT_SETTLE),
            min_size: self.value(get("min_size"), bytes),
            ..InputFile::default()
        };
        let files = match get("files") {
            Some(node) => self.set(node),
            None if get("file").is_some() => Files::One,
            None => Files::None,
        };
        let means = self.means(get, remote_marker);
        let is_listed = matches!((&files, &means), (Files::Glob(_), Means::Delivered | Means::Pushed));
        SourceRule {
            file: get("file").and_then(|node| self.path(node)),
            marker: marker.and_then(|node| self.path(node)),
            quota: self.quota(get, &files, &means),
            poll: self.value(get("poll"), poll).unwrap_or(if is_listed {
                Span::SECOND
            } else {
                DEFAULT_POLL
            }),
            files,
            means,
            signs,
            after: None,
            degrades: false,
        }
    }

    /// Which keys exclude one another, and which need another.
    fn check_company<'d>(&mut self, owner: Node<'d>, get: Get<'d, '_>) {
        for rivals in [&["file", "files"][..], &["url", "wis2", "probe", "push"]] {
            let given: Vec<_> = rivals.iter().filter_map(|key| Some((key, get(key)?))).collect();
            if let [(first, _), (second, node), ..] = given[..] {
                let problem = node.error(format!("`{first}` and `{second}` cannot stand together"));
                self.refuse(problem.hint("a second way to get the data goes under `else`"));
            }
        }
        let has = |keys: &[&str]| keys.iter().any(|key| get(key).is_some());
        if !has(&["file", "files", "probe"]) && get("push").is_none_or(|push| push.key() != "true") {
            let help = "add one, like `file: \"obs/{cycle:%Y%m%d%H}.bufr\"`";
            return self.refuse(owner.error(format!("the input `{}` has no `file`", self.name)).hint(help));
        }
        let needs: [(&[&str], &[&str]); 6] = [
            (&["at_least", "at_cutoff"], &["files"]),
            (&["auth"], &["url"]),
            (&["rate"], &["url", "wis2"]),
            (&["time_limit"], &["probe"]),
            (&["poll"], &["url", "wis2", "probe", "files"]),
            (&["marker", "messages", "settle", "min_size"], &["file", "files"]),
        ];
        for (keys, needed) in needs.into_iter().filter(|(_, needed)| !has(needed)) {
            for (key, node) in keys.iter().filter_map(|key| Some((key, get(key)?))) {
                let problem = node.error(format!("`{key}` does nothing without `{}`", needed.join("` or `")));
                self.refuse(if *key == "poll" { problem.warning() } else { problem });
            }
        }
    }

    fn set(&mut self, node: Node) -> Files<Pattern, Pattern> {
        if !node.is_list() {
            if let Some(text) = node.as_text() {
                self.problems.take(check_glob(node, text));
            }
            return Files::Glob(self.path(node).unwrap_or_default());
        }
        if !(1..=MOST_FILES).contains(&node.items().len()) {
            self.problems.push(node.error(format!("a set has from 1 to {MOST_FILES} files")));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        for item in node.items() {
            if item.key().contains(['*', '?']) {
                self.problems
                    .push(item.error("a list names each file").hint("give a glob by itself, with no list"));
            } else if !seen.insert(item.key()) {
                self.problems.push(item.error("this file is listed twice"));
            }
        }
        Files::List(node.items().filter_map(|item| self.path(item)).collect())
    }

    fn quota<'d>(
        &mut self,
        get: Get<'d, '_>,
        files: &Files<Pattern, Pattern>,
        means: &Means<Pattern>,
    ) -> Quota {
        let most = if let Files::List(files) = files { files.len().max(1) } else { MOST_FILES } as u32;
        let at_least =
            self.value(get("at_least").filter(|it| it.key() != "all"), |node| node.number(1, most));
        let at_cutoff = self.value(get("at_cutoff"), |node| node.number(1, at_least.unwrap_or(most)));
        let has_end = self.has_cutoff
            || get("marker").is_some()
            || get("at_least").is_some_and(|it| it.key() != "all")
            || matches!(means, Means::Pushed | Means::Probe(_));
        if let Some(node) = get("files").filter(|node| !node.is_list() && !has_end) {
            let help = "add `at_least`, a `marker` that comes after the last, or a `cutoff` to collect until";
            self.refuse(node.error("nothing says when all of these files are there").hint(help));
        }
        if let Some(node) = get("at_cutoff").filter(|_| !self.has_cutoff) {
            self.refuse(node.error("`at_cutoff` does nothing without a `cutoff`"));
        }
        Quota { at_least, at_cutoff }
    }

    fn means<'d>(&mut self, get: Get<'d, '_>, remote_marker: Option<Node>) -> Means<Pattern> {
        let gap = self.value(get("rate"), gap);
        if let Some(node) = get("url") {
            if node.items().len() == 0 {
                self.problems.push(node.error("no URL is given"));
            }
            if let Some(files) = get("files")
                && (!files.is_list() || node.items().any(|url| !url.key().ends_with('/')))
            {
                let help = "list the `files`, and end the `url` with `/`: each file's name is added to it";
                self.refuse(node.error("a server cannot be asked for a set in this way").hint(help));
            }
            if let Some(file) = get("file").filter(|file| !file.key().contains('{'))
                && node.items().any(|url| url.key().contains('{'))
            {
                let problem =
                    file.error("every URL is fetched to this one file, and only if it is not there yet");
                self.refuse(problem.hint("give it the placeholders of the `url`").warning());
            }
            let urls = node.items().filter_map(|url| self.url(url)).collect();
            let marker = remote_marker.and_then(|marker| match marker.key().strip_prefix(SAME_URL) {
                Some(ending) => self.problems.take(
                    Pattern::parse(ending)
                        .ok()
                        .filter(|it| it.params().is_empty())
                        .ok_or_else(|| marker.error("write it like \"{url}.idx\"")),
                ),
                None => self.url(marker),
            });
            Means::Http(Http { urls, marker, auth: self.auth(get("auth")), gap })
        } else if let Some(node) = get("wis2") {
            let has_one_star = |files: Node| {
                let glob = split_glob(files.key()).1;
                glob.matches('*').count() == 1 && !glob.contains(['/', '?', '['])
            };
            if let Some(files) = get("files").filter(|&files| files.is_list() || !has_one_star(files)) {
                let problem =
                    files.error("with `wis2`, `files` has one `*` in its last part, where each name goes");
                self.refuse(problem.hint("write it like \"obs/{cycle}/*.bufr\""));
            }
            if let Some(marker) = get("marker") {
                self.refuse(marker.error("`marker` does nothing with `wis2`, which announces whole files"));
            }
            self.wis2(node, gap).map_or(Means::Delivered, Means::Wis2)
        } else if let Some(node) = get("probe") {
            let command = self.problems.take(values::command(node)).unwrap_or_default();
            let time_limit =
                self.value(get("time_limit"), values::positive_span).unwrap_or(DEFAULT_PROBE_LIMIT);
            Means::Probe(Probe { argv: Context::default().argv(&command).into(), time_limit })
        } else if self.value(get("push"), yes_or_no) == Some(true) {
            Means::Pushed
        } else {
            Means::Delivered
        }
    }

    fn wis2(&mut self, node: Node, gap: Option<Span>) -> Option<Wis2<Pattern>> {
        self.problems.take(node.mapping("wis2: {broker: ..., topic: ..., hosts: [...]}"))?;
        self.is_shaky |= !WIS2.check(node, self.problems);
        for key in ["broker", "topic", "hosts"].into_iter().filter(|key| node.get(key).is_none()) {
            let help = "it needs a `broker`, a `topic`, and the `hosts` that data may be fetched from";
            self.refuse(node.error(format!("`wis2` has no `{key}`")).hint(help));
        }
        let broker = self.value(node.get("broker"), |it| address(it, &["mqtts://", "mqtt://"]));
        let topics = self.value(node.get("topic"), topics);
        let hosts = self.value(node.get("hosts"), |it| it.items().map(host).collect::<Result<Arc<[_]>, _>>());
        let window = self.value(node.get("window"), window).unwrap_or((Span::ZERO, Span::MINUTE));
        let data_id = node.get("data_id").and_then(|it| {
            self.problems.take(glob::Pattern::new(it.key()).map_err(|error| it.error(error.msg)));
            self.pattern(it)
        });
        let auth = self.auth(node.get("auth"));
        let subscription = Arc::new(Subscription { broker: broker?.to_owned(), topics: topics?, auth });
        Some(Wis2 { subscription, hosts: hosts?, data_id, window, gap })
    }

    fn auth(&mut self, node: Option<Node>) -> Option<Auth> {
        let node = self.problems.take(node?.mapping("auth: {user: ops, secret: ARCHIVE_PASSWORD}"))?;
        self.is_shaky |= !AUTH.check(node, self.problems);
        match ["secret", "user", "header"].map(|key| node.get(key)) {
            [None, ..] => {
                self.refuse(node.error("`auth` has no `secret`").hint("name the secret that holds it"))
            }
            [_, Some(_), Some(header)] => {
                self.refuse(header.error("`user` and `header` cannot stand together"))
            }
            _ => {}
        }
        let user = self.value(node.get("user"), Node::text).map(Arc::from);
        let header = self.value(node.get("header"), values::name).map(Arc::from);
        Some(Auth { secret: self.value(node.get("secret"), values::variable_name)?.into(), user, header })
    }

    fn url(&mut self, node: Node) -> Option<Pattern> {
        self.problems.take(address(node, &["https://", "http://"]))?;
        self.pattern(node)
    }

    fn path(&mut self, node: Node) -> Option<Pattern> {
        super::slips::in_path(node).into_iter().for_each(|slip| self.problems.push(slip));
        self.pattern(node)
    }

    fn pattern(&mut self, node: Node) -> Option<Pattern> {
        let pattern = self.problems.take(node.text().and_then(|text| values::pattern(node, text)))?;
        if let Err(problem) = values::check_pattern(node, &pattern, self.name, self.params) {
            self.refuse(problem);
        }
        Some(pattern)
    }

    fn value<'d, T>(
        &mut self,
        node: Option<Node<'d>>,
        read: impl Fn(Node<'d>) -> Result<T, Problem>,
    ) -> Option<T> {
        self.problems.take(read(node?))
    }

    /// For a problem that may only follow from an earlier one.
    fn refuse(&mut self, problem: Problem) {
        if !self.is_shaky {
            self.problems.push(problem);
        }
    }
}

fn yes_or_no(node: Node) -> Result<bool, Problem> {
    node.word(&[("true", true), ("false", false)])
}

fn poll(node: Node) -> Result<Span, Problem> {
    Ok(values::positive_span(node)?.max(SHORTEST_POLL))
}

fn check_glob(node: Node, text: &str) -> Result<(), Problem> {
    if !is_glob(text) {
        return Err(node.error("`files` is a glob or a list").hint("for one file, write `file`"));
    }
    if text.contains("**") {
        return Err(node.error("`**` is not supported").hint("write `*/` for each level of folders"));
    }
    text.split('/')
        .try_for_each(|part| glob::Pattern::new(part).map(drop).map_err(|error| node.error(error.msg)))
}

fn address<'d>(node: Node<'d>, schemes: &[&str; 2]) -> Result<&'d str, Problem> {
    let text = node.text()?;
    let starts = |scheme: &&&str| text.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
    let Some(scheme) = schemes.iter().find(starts) else {
        let help = text
            .starts_with("s3://")
            .then(|| "a public bucket is at https://BUCKET.s3.amazonaws.com/".to_owned());
        return Err(node.error(format!("this must begin with {} or {}", schemes[0], schemes[1])).help(help));
    };
    match text[scheme.len()..].split(['/', '?', '#']).next().unwrap_or_default() {
        host if host.is_empty() || host.contains(char::is_whitespace) => {
            Err(node.error("this names no host"))
        }
        host if host.contains('@') => Err(node
            .error("an address is shown in the status, so it cannot hold a password")
            .hint("write `auth: {user: NAME, secret: SECRET}`")),
        _ => Ok(text),
    }
}

fn host(node: Node) -> Result<String, Problem> {
    let text = node.text()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
    if text.strip_prefix("*.").unwrap_or(text).chars().all(is_plain) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(node
        .error(format!("`{text}` is not a host"))
        .hint("write it like `data.example.org`, `\"*.example.org\"` or `cache:8080`"))
}

fn topics(node: Node) -> Result<Vec<String>, Problem> {
    let topic = |item: Node| {
        let text = item.text()?;
        let levels = text.strip_suffix("/#").unwrap_or(if text == "#" { "" } else { text });
        let is_valid = levels.split('/').all(|level| level == "+" || !level.contains(['+', '#', '\0']));
        if is_valid && text.len() <= 1000 {
            return Ok(text.to_owned());
        }
        Err(item
            .error("this is not an MQTT topic")
            .hint("`+` stands for one whole level, and a last `#` for the rest"))
    };
    let topics = node.items().map(topic).collect::<Result<Vec<_>, _>>()?;
    if topics.is_empty() { Err(node.error("no topic is given")) } else { Ok(topics) }
}

fn window(node: Node) -> Result<(Span, Span), Problem> {
    match node.items().map(Node::parse).collect::<Result<Vec<Span>, _>>()?[..] {
        [from, to] if from < to => Ok((from, to)),
        _ => Err(node
            .error("a window is two offsets from the cycle, the earlier first")
            .hint("write it like [-3h, 3h]")),
    }
}

/// `120/m`, as the time between two requests.
fn gap(node: Node) -> Result<Span, Problem> {
    let read = |(count, unit): (&str, &str)| {
        let count = count.trim().parse::<u32>().ok().filter(|&count| count > 0)?;
        let millis: u32 = match unit.trim() {
            "s" | "sec" | "second" => 1_000,
            "m" | "min" | "minute" => 60_000,
            "h" | "hour" => 3_600_000,
            _ => return None,
        };
        Some(Span::from_millis(millis.div_ceil(count).into()))
    };
    node.text()?
        .split_once('/')
        .and_then(read)
        .ok_or_else(|| node.error("a rate is written like 120/m, 10/s or 500/h"))
}

/// `4096`, `100K`, `1.5MB` or `2 GiB`. As for `memory`, each step is 1,024.
fn bytes(node: Node) -> Result<u64, Problem> {
    let text = node.text()?.to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
    match (number.trim().parse::<f64>(), ["", "K", "M", "G", "T"].iter().position(|&it| it == unit)) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * 1024f64.powi(power as i32)) as u64),
        _ => Err(node.error("a size is written like 4096, 100K or 1.5M")),
    }
}
