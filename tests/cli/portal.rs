//! The portal over plain requests: signing in, its guards, HTTPS, and what its views say.

use reqwest::header::{COOKIE, HeaderMap, LOCATION, SET_COOKIE};
use reqwest::{Certificate, Method};
use serde_json::json;

use crate::api_client::ApiClient;
use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

const SAME_ORIGIN: (&str, &str) = ("sec-fetch-site", "same-origin");

/// Keeps one cookie, and follows no redirect.
pub struct Visitor {
    runtime: tokio::runtime::Runtime,
    http: reqwest::Client,
    site: String,
    cookie: String,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Visitor {
    /// `url` is any address on the site.
    pub fn of(url: &str, authority: Option<&str>) -> Visitor {
        let url: reqwest::Url = url.parse().unwrap();
        let trusted = authority.map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap());
        let http = isotach_server::http::client_for(&url).no_proxy().tls_certs_only(trusted);
        Visitor {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            http: http.redirect(reqwest::redirect::Policy::none()).build().unwrap(),
            site: url.origin().ascii_serialization(),
            cookie: String::new(),
        }
    }

    pub fn by_link(link: &str) -> Visitor {
        let mut visitor = Visitor::of(link, None);
        visitor.follow(link);
        visitor
    }

    fn follow(&mut self, link: &str) -> Answer {
        let answer = self.get(link.strip_prefix(&self.site).unwrap());
        self.keep_cookie(&answer);
        answer
    }

    fn keep_cookie(&mut self, answer: &Answer) {
        if let Some(set) = answer.headers.get(SET_COOKIE) {
            self.cookie = set.to_str().unwrap().split(';').next().unwrap().into();
        }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, &[], "")
    }

    pub fn post(&self, path: &str, form: &str) -> Answer {
        self.send(Method::POST, path, &[SAME_ORIGIN], form)
    }

    fn send(&self, method: Method, path: &str, headers: &[(&str, &str)], form: &str) -> Answer {
        let request = self.http.request(method, format!("{}{path}", self.site)).header(COOKIE, &self.cookie);
        let request =
            request.header("content-type", "application/x-www-form-urlencoded").body(form.to_owned());
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Answer { status, headers, text: response.text().await.unwrap() }
        })
    }
}

pub fn link(cluster: &Cluster, options: &[&str]) -> String {
    cluster.wait_for_log("listening on");
    cluster.run(&[&["portal"], options].concat()).expect_code(0).stdout.trim().into()
}

/// With its cycle's id.
fn serving(body: &str) -> (Cluster, String) {
    let mut cluster = Cluster::new();
    cluster.schedule_one_cycle(0, body);
    cluster.serve(&["flows", "--cores", "4", "--listen", "127.0.0.1:0"]);
    cluster.wait_for_log("opened");
    let id = cluster.json(&["status"])["cycles"][0]["id"].as_str().unwrap().into();
    (cluster, id)
}

#[test]
fn a_link_signs_in_one_browser_once_and_signing_out_ends_the_session() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0"]);
    let link = link(&cluster, &[]);
    let mut visitor = Visitor::of(&link, None);
    for path in ["/", "/cycles", "/capacity", "/alarms/1", "/attempts/1.1/log", "/nowhere"] {
        assert!(visitor.get(path).headers[LOCATION].to_str().unwrap().starts_with("/sign-in"), "{path}");
    }
    assert_eq!(visitor.get("/static/portal.css").status, 200);

    let cookie = visitor.follow(&link).headers[SET_COOKIE].to_str().unwrap().to_owned();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"), "{cookie}");
    let home = visitor.get("/");
    assert!(home.text.contains("Nothing is due"));
    assert!(home.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    assert_eq!(Visitor::of(&link, None).follow(&link).status, 401);
    assert_eq!(visitor.get("/api/v1/status").status, 401, "a cookie does not open the API");

    visitor.post("/sign-out", "");
    assert_eq!(visitor.get("/").status, 303, "the cookie that was kept is void");
}

#[test]
fn a_token_signs_in_and_outlives_signing_out() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0"]);
    let api = ApiClient::of(&cluster, "viewer");
    let mut visitor = Visitor::of(&format!("http://{}", api.address), None);
    assert_eq!(visitor.post("/sign-in", "token=isotach_guessed").status, 401);
    let admitted = visitor.post("/sign-in", &format!("token=+{}%0A&next=/cycles", api.token));
    assert_eq!(admitted.headers[LOCATION], "/cycles");
    visitor.keep_cookie(&admitted);
    assert_eq!(visitor.get("/cycles").status, 200);
    assert!(!visitor.get("/tokens").text.contains("Make a token"));
    assert_eq!(visitor.post("/tokens", "").status, 403);
    assert!(visitor.post("/sign-out", "").headers[SET_COOKIE].to_str().unwrap().contains("Max-Age=0"));
    assert_eq!(api.get("/me")["role"], "viewer");
    assert_eq!(api.text("POST /api/v1/sign-in-links", "", "{}").0, 403, "a token cannot outlive itself");
}

#[test]
fn a_browser_that_has_just_followed_its_link_manages_tokens_up_to_its_own_role() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0"]);
    let stronger = ApiClient::of(&cluster, "operator");
    let visitor = Visitor::by_link(&link(&cluster, &["--role", "researcher"]));
    let session = stronger.with_token(visitor.cookie.split_once('=').unwrap().1);
    let status = |api: &ApiClient, line: &str, body: &str| api.text(line, "", body).0;

    let made = session.post("/tokens", json!({}));
    assert_eq!(made["role"], "researcher");
    assert_eq!(status(&session, "POST /api/v1/tokens", r#"{"role": "operator"}"#), 409);
    assert_eq!(status(&session, "POST /api/v1/tokens", r#"{"user": "nobody"}"#), 403);
    assert_eq!(status(&session, "POST /api/v1/sign-in-links", "{}"), 403);
    let child = session.with_token(made["token"].as_str().unwrap());
    assert_eq!(status(&child, "POST /api/v1/tokens", "{}"), 403);

    let revoke = |id: &serde_json::Value| {
        status(&session, &format!("DELETE /api/v1/tokens/{}", id.as_str().unwrap()), "")
    };
    assert_eq!(revoke(&stronger.get("/tokens")["tokens"][0]["id"]), 404);
    assert_eq!(revoke(&made["id"]), 200);
    assert_eq!(status(&child, "GET /api/v1/me", ""), 401);
}

#[test]
fn only_an_operator_on_our_own_page_changes_anything_and_only_as_previewed() {
    let (cluster, cycle) = serving("tasks: {forecast: {run: 'echo private; exit 1'}}");
    cluster.wait_for_log("alarm 1 is raised");
    let [operator, viewer] =
        ["operator", "viewer"].map(|role| Visitor::by_link(&link(&cluster, &["--role", role])));
    let acknowledge = |headers: &[(&str, &str)]| {
        operator.send(Method::POST, "/alarms/1", headers, "action=acknowledge").status
    };
    for elsewhere in [
        &[("sec-fetch-site", "same-site")][..],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[],
    ] {
        assert_eq!(acknowledge(elsewhere), 403, "{elsewhere:?}");
    }
    assert_eq!(viewer.post("/alarms/1", "action=acknowledge").status, 403);
    assert_eq!(cluster.json(&["alarms"])["alarms"][0]["state"], "open");
    assert_eq!(acknowledge(&[("origin", &operator.site)]), 303);

    let refresh = |who: &Visitor| {
        who.send(Method::GET, &format!("/cycles/{cycle}/forecast"), &[("isotach-refresh", "1")], "").text
    };
    wait_until("the operator sees the log", || refresh(&operator).contains("private"));
    assert!(!refresh(&viewer).contains("private") && !refresh(&viewer).contains("Rerun"));

    let order = "action=mark_done&workflow=flow&names=forecast";
    assert_eq!(viewer.get(&format!("/order?{order}")).status, 403);
    assert!(operator.get(&format!("/order?{order}")).text.contains("Mark done: change 1"));
    for unpreviewed in ["", "&preview=7"] {
        assert!(operator.post("/order", &format!("{order}{unpreviewed}")).text.contains("Not done"));
    }
    assert_eq!(cluster.json(&["status"])["cycles"][0]["counts"]["failed"], 1);
}

#[test]
fn https_uses_the_schedulers_own_authority_or_the_sites_certificate() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0", "--https"]);
    let link = link(&cluster, &[]);
    let mut visitor = Visitor::of(&link, Some(&cluster.run(&["cluster", "authority"]).stdout));
    let cookie = visitor.follow(&link).headers[SET_COOKIE].to_str().unwrap().to_owned();
    assert!(
        link.starts_with("https://") && cookie.starts_with("__Host-") && cookie.contains("Secure"),
        "{cookie}"
    );
    assert_eq!(visitor.get("/").status, 200);
    cluster.stop(rustix::process::Signal::TERM);

    let site = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    cluster.sandbox.write("site.pem", site.cert.pem());
    cluster.sandbox.write("site.key", site.signing_key.serialize_pem());
    let options = |key| ["--listen", "127.0.0.1:0", "--tls-certificate", "site.pem", "--tls-key", key];
    cluster
        .run(&[&["serve"][..], &options("site.pem")].concat())
        .expect_code(2)
        .expect_stderr("private key from site.pem");
    cluster.serve(&options("site.key"));
    assert_eq!(Visitor::of(&self::link(&cluster, &[]), Some(&site.cert.pem())).get("/healthz").text, "ok\n");
}

#[test]
fn without_a_portal_the_command_says_how_to_get_one() {
    Cluster::of_nodes(0).run(&["portal"]).expect_code(1).expect_stderr("--listen");
}

#[test]
fn thirteen_thousand_tasks_fold_into_a_few_lanes_with_their_needs_and_critical_path() {
    let (cluster, cycle) = serving(&format!(
        "inputs: {{obs: {{file: obs, expected: 0s}}}}
tasks:
  side: {{run: '{HOLD}', runtime: 1m}}
  member: {{each: {{n: 1..100}}, needs: obs, run: 'true', runtime: 1m}}
  post: {{each: {{n: 1..100, step: 1..130}}, needs: member, run: 'true', runtime: 1s, deadline: 9h}}"
    ));
    let api = ApiClient::of(&cluster, "viewer");
    let lanes =
        |query: &str| api.get(&format!("/cycles/{cycle}{query}"))["lanes"].as_array().unwrap().clone();
    let is_critical =
        |lane: &serde_json::Value| lane["strips"].as_array().unwrap().iter().any(|it| it["critical"] == true);
    wait_until("the plan is shown", || {
        is_critical(&lanes("")[2]) && lanes("")[3]["strips"][0]["planned_end"].is_string()
    });
    let summary: Vec<_> =
        lanes("").iter().map(|it| json!([it["label"], it["count"], it["needs"], is_critical(it)])).collect();
    assert_eq!(
        json!(summary),
        json!([
            ["obs", 1, [], false],
            ["side", 1, [], false],
            ["member", 100, [0], true],
            ["post", 13_000, [2], true]
        ])
    );
    assert_eq!(lanes("?first=101&count=30")[29]["name"], "post[n=1,step=30]");

    let why = |name: &str| api.get(&format!("/why?of={name}"))["explanations"][0]["text"].to_string();
    assert!(why("post").contains("obs has not come") && why("member").contains("obs has not come"));
    wait_until("side runs", || why("side").contains("has been running"));
    assert!(!why("side").contains("obs"), "{}", why("side"));

    let board = api.get("/deadlines");
    assert_eq!(
        (&board["coming"][0]["count"], &board["late_inputs"][0]["input"]["name"]),
        (&json!(13_000), &json!("obs"))
    );

    let visitor = Visitor::by_link(&link(&cluster, &[]));
    for (path, status) in [
        ("", 200),
        ("?view=graph", 200),
        ("/obs", 200),
        ("/post", 200),
        ("/nothing", 404),
        ("?first=4294967295&count=9", 404),
    ] {
        let page = visitor.get(&format!("/cycles/{cycle}{path}"));
        assert!(
            page.status == status && page.text.len() < 100_000,
            "{path}: {} of {} bytes",
            page.status,
            page.text.len()
        );
    }
}

#[test]
fn a_cycle_that_has_left_memory_is_shown_as_it_last_stood() {
    let mut cluster = Cluster::new();
    cluster.sandbox.write("flows/old.yaml", "name: old\ntasks: {only: {run: 'true'}}");
    cluster.serve(&["flows", "--cores", "1", "--listen", "127.0.0.1:0"]);
    let api = ApiClient::of(&cluster, "viewer");
    let listed = |nth: usize| api.get("/cycles")["workflows"][0]["cycles"][nth].take();
    for (tries, order) in [(1, "start"), (2, "rerun")] {
        for (cycle, nth) in [("old/2020010100", tries - 1), ("old/2020010106", 0)] {
            cluster.run(&[order, cycle, "--yes"]).expect_code(0);
            wait_until("the cycle is done", || listed(nth)["state"] == "done");
        }
        wait_until("the first has left memory", || listed(1)["task_count"] == 0);
        for _ in 0..2 {
            assert_eq!(api.get("/cycles/old/2020010100/task?name=only")["task"]["tries"], tries);
        }
    }
}

#[test]
fn an_awaited_input_s_page_lets_an_operator_go_on_without_it() {
    let (cluster, cycle) = serving("inputs: {obs: {file: obs}}\ntasks: {charts: {needs: obs, run: 'true'}}");
    let operator = Visitor::by_link(&link(&cluster, &["--role", "operator"]));
    let page = operator.get(&format!("/cycles/{cycle}/obs")).text;
    let skip = page.split('"').find(|part| part.starts_with("/order?action=skip")).unwrap();
    wait_until("the cycle opens", || {
        operator.get(&skip.replace("&amp;", "&")).text.contains("is cut off now")
    });
}

#[test]
fn what_if_shows_the_deadline_that_late_data_would_break() {
    let (cluster, cycle) = serving(
        "inputs: {obs: {file: obs, expected: 30m}}\ntasks: {charts: {needs: obs, run: 'true', runtime: 1m, deadline: 3h}}",
    );
    cluster.wait_for_log("joined");
    let visitor = Visitor::by_link(&link(&cluster, &["--role", "viewer"]));
    let answer = visitor.get(&format!("/what-if?within={cycle}&input=obs&late=4h")).text;
    assert!(answer.contains("1 of 1 deadlines") && answer.contains("at risk"), "{answer}");
    assert!(visitor.get("/what-if?input=obs&late=10").text.contains("needs a unit"));
}

#[test]
fn capacity_shows_what_operations_and_research_have_held_and_will() {
    let (cluster, _) =
        serving(&format!("tasks: {{forecast: {{run: '{HOLD}', resources: {{cores: 2}}, runtime: 1h}}}}"));
    cluster.wait_for_job(&cluster.submit(&["--time", "10m"], HOLD), "running");
    let api = ApiClient::of(&cluster, "viewer");
    let held = |query: &str, part: usize| {
        let shares = &api.get(&format!("/capacity?{query}"))["pools"][0]["parts"][part];
        ["operations", "research"].map(|name| (shares[name].as_f64().unwrap() * 100.0).round())
    };
    wait_until("the past is recorded", || held("past_s=180&ahead_s=180", 177) == [50.0, 25.0]);
    assert_eq!(held("past_s=3600&ahead_s=3600", 195), [50.0, 25.0]);
    assert_eq!(held("past_s=3600&ahead_s=3600", 270), [50.0, 0.0], "the job will have ended");
    assert_eq!(held("past_s=3600&ahead_s=3600", 0), [0.0, 0.0], "nothing is made up");
}
