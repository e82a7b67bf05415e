//! Real Chromium, driven over WebDriver. Whatever looks for something waits until it is there.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::{Background, Sandbox, wait_until};

/// WebDriver's name for the field that identifies an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    runtime: tokio::runtime::Runtime,
    http: reqwest::Client,
    /// The address of the driver, and then of the session.
    at: String,
    _driver: Background,
    _profile: Sandbox,
}

impl Browser {
    pub fn start() -> Browser {
        let profile = Sandbox::new();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", profile.path("tmp"));
        let driver = profile.start_command(command);
        let port =
            || Some(driver.output().split_once("successfully on port ")?.1.split_once('.')?.0.to_owned());
        wait_until("chromedriver listens", || port().is_some());
        let at = format!("http://127.0.0.1:{}/session", port().unwrap());

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --hide-scrollbars --window-size=1366,900";
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let options = json!({ "args": flags.split_whitespace().chain(as_root).collect::<Vec<_>>() });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let http = isotach_server::http::client_for(&at.parse().unwrap()).no_proxy();
        let mut browser = Browser {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            http: http.read_timeout(std::time::Duration::from_secs(180)).build().unwrap(),
            at,
            _driver: driver,
            _profile: profile,
        };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.at += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    /// At the home page of a scheduler that has `--listen`. `options` are those of `isotach portal`.
    pub fn signed_in(cluster: &Cluster, options: &[&str]) -> Browser {
        cluster.wait_for_log("listening on");
        let browser = Browser::start();
        browser.open(cluster.run(&[&["portal"], options].concat()).expect_code(0).stdout.trim());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).unwrap();
    }

    /// The text of all that `selector` matches, as it is shown.
    pub fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])]\
                      .filter(it => it.checkVisibility()).map(it => it.innerText ?? it.textContent).join('\\n')";
        self.evaluate(script, selector).as_str().unwrap_or_default().into()
    }

    /// How many elements `selector` matches, shown or not.
    #[track_caller]
    pub fn count(&self, selector: &str) -> u64 {
        self.evaluate("return document.querySelectorAll(arguments[0]).length", selector).as_u64().unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) {
        wait_until(&format!("`{selector}` shows `{text}`"), || self.text(selector).contains(text));
    }

    /// The first link or button within `selector` whose text begins with `text`.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        let script = "const [within, text] = arguments[0];\
                      return [...document.querySelectorAll(`${within} :is(a, button)`)].find(it => it.textContent.trim().startsWith(text))";
        wait_until(&format!("`{text}` can be clicked in `{selector}`"), || {
            let found = self.evaluate(script, [selector, text]);
            found[ELEMENT]
                .as_str()
                .is_some_and(|id| self.post(&format!("/element/{id}/click"), json!({})).is_ok())
        });
    }

    /// Types into a field. For a file's field, `text` is the file's path.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        wait_until(&format!("`{selector}` can be typed into"), || {
            let found = self.evaluate("return document.querySelector(arguments[0])", selector);
            found[ELEMENT]
                .as_str()
                .is_some_and(|id| self.post(&format!("/element/{id}/value"), json!({ "text": text })).is_ok())
        });
    }

    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({ "type": stroke, "value": key }));
        self.post("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes }] }))
            .unwrap();
    }

    /// Null if it fails, as while the page changes.
    pub fn evaluate(&self, script: &str, argument: impl serde::Serialize) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [argument] })).unwrap_or_default()
    }

    /// What the console has shown since the last call: errors in scripts, and whatever the content policy blocked.
    pub fn errors(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({ "type": "browser" })).unwrap();
        let ours = entries.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        ours.map(|entry| entry["message"].to_string()).collect()
    }

    pub fn resize(&self, width: u32, height: u32) {
        let params = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params }),
        )
        .unwrap();
    }

    fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.send(Method::POST, path, Some(body))
    }

    fn send(&self, method: Method, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        let request = self.http.request(method, format!("{}{path}", self.at));
        self.runtime.block_on(async {
            let response = request.body(body.map(|it| it.to_string()).unwrap_or_default()).send().await?;
            let (status, text) = (response.status(), response.text().await?);
            anyhow::ensure!(status.is_success(), "{path}: {text}");
            Ok(serde_json::from_str::<Value>(&text)?["value"].take())
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the browser showed:\n{}", self.text("body"));
        }
        let _ = self.send(Method::DELETE, "", None);
    }
}
