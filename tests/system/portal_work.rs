//! The portal in real Chromium, as researchers and administrators use it.

use crate::browser::{Browser, ENTER, TAB};
use crate::cluster::{Cluster, HOLD};

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

fn site() -> Cluster {
    let mut cluster = Cluster::new();
    let template = format!(
        "description: '{MARKUP}'
parameters:
  hours: {{type: integer, min: 1, max: 240, default: 48}}
  area: {{type: choice, choices: [alps, baltic]}}
  title: {{type: text}}
workdir: {}
run: |
  echo \"$hours hours over $area: $title\"
  {HOLD}
  echo \"rain in the $area\" > '<b>result.txt'",
        cluster.sandbox.path(".").display()
    );
    cluster.sandbox.write("templates/model.yaml", template);
    cluster.sandbox.write("site.yaml", "power: [{nodes: n1, command: 'echo on'}]");
    cluster.serve(&["--listen", "127.0.0.1:0", "--templates", "templates", "--site", "site.yaml"]);
    cluster
}

#[test]
fn a_researcher_goes_from_a_form_to_a_result() {
    let mut cluster = site();
    let browser = Browser::signed_in(&cluster, &["--role", "researcher"]);
    browser.click("header.top", "Jobs");
    browser.click("header.page", "Submit a job");
    browser.wait_for("#job", MARKUP);
    browser.fill("[name='value.hours']", "0");
    browser.fill("[name='value.title']", MARKUP);
    browser.fill("[name=name]", MARKUP);
    browser.click("#job", "Submit");
    browser.wait_for("[data-field='value.hours'] .fault", "is not a whole number from 1 to 240");
    browser.wait_for("[data-field='value.area'] .fault", "needs a value");

    browser.evaluate("document.querySelector(arguments[0]).value = 36", "[name='value.hours']");
    browser.fill("[name='value.area']", "baltic");
    // The first click of a double one, whose answer the browser throws away.
    let send = "const form = document.querySelector(arguments[0]);\
                return fetch(form.action, {method: 'POST', body: new URLSearchParams(new FormData(form))}).then(it => it.url)";
    assert!(browser.evaluate(send, "#job").as_str().unwrap().ends_with("/jobs/1"));
    browser.click("#job", "Submit");
    browser.wait_for("h1", &format!("{MARKUP} #1"));
    browser.wait_for("#standing", "place in the queue");
    browser.click("header.page", "Hold");
    browser.wait_for("#standing", "It is held");
    cluster.add_agent("n1");
    browser.click("header.page", "Release");

    browser.wait_for("#log", &format!("36 hours over baltic: {MARKUP}"));
    browser.wait_for("#use", "cores in use");
    cluster.release();
    browser.wait_for("header.page .badge", "done");
    browser.wait_for("#files", "<b>result.txt");
    assert_eq!(browser.count("main img, main b"), 0);
    browser.click("#files", "<b>result.txt");
    browser.wait_for("body > pre", "rain in the baltic");
    assert_eq!(cluster.json(&["jobs", "--all"])["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn an_uploaded_script_outlives_a_mistake_shows_its_warnings_and_can_be_cancelled() {
    let cluster = site();
    let script =
        cluster.sandbox.write("run.sh", "#!/bin/bash\r\n#SBATCH -J upload --mail-type=END\r\nsleep 600\r\n");
    let browser = Browser::signed_in(&cluster, &["--role", "researcher"]);
    browser.click("header.top", "Jobs");
    browser.click("header.page", "Submit a job");
    browser.click("#what", "Your own script");
    browser.fill("[name=file]", script.to_str().unwrap());
    browser.fill("#job summary", ENTER);
    browser.fill("[name=memory]", "4");
    browser.click("#job", "Submit");
    browser.wait_for("[data-field=memory] .fault", "needs a unit");
    browser.evaluate("document.querySelector(arguments[0]).value = ''", "[name=memory]");
    browser.click("#job", "Submit");
    browser.wait_for("h1", "upload #1");
    browser.wait_for("#warnings", "run.sh:2");

    browser.fill("#cancel summary", ENTER);
    browser.press(TAB);
    browser.press(ENTER);
    browser.wait_for("header.page .badge", "cancelled");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn an_administrator_adds_a_user_and_drains_a_node_on_a_phone() {
    let mut cluster = site();
    cluster.add_agent("n1");
    cluster.submit(&["--name", MARKUP], HOLD);
    let browser = Browser::signed_in(&cluster, &[]);
    browser.resize(360, 700);
    let go = |within, link, shown| {
        browser.click(within, link);
        browser.wait_for("main", shown);
        assert_eq!(browser.evaluate("return document.documentElement.scrollWidth", ()), 360, "{shown}");
        assert_eq!(browser.count("main img, main b"), 0);
    };

    go("header.top", "Users", "Add a user");
    browser.fill("#add [name=name]", "ann");
    go("#add", "Add", "Make a sign-in link");
    browser.wait_for("#facts", "researcher");
    browser.fill("#terms [name=nodes]", "4");
    go("#terms", "Save", "0 of 4");
    go("#role", "Make a sign-in link", "It works once");
    let link = browser.text("#secret pre");
    go("header.page", "Projects", "No project is defined");
    browser.fill("#add [name=name]", "climate");
    browser.fill("#add [name=members]", "ann");
    go("#add", "Add", "Recent use");

    go("header.top", "Nodes", "cores given out");
    go("#list", "n1", "Job 1");
    browser.fill("#drain summary", ENTER);
    browser.fill("#drain [name=reason]", MARKUP);
    go("#drain", "Drain n1", MARKUP);
    browser.wait_for("header.page .badge", "draining");
    cluster.release();
    browser.wait_for("header.page .badge", "drained");
    browser.fill("#power summary", ENTER);
    browser.click("#power", "Ask its state");
    browser.wait_for("#notice", "The power of node n1 is on");
    go("header.page", "Nodes", "1 drained");

    go("header.top", "Jobs", MARKUP);
    go("#ended", MARKUP, "exit code");
    go("header.top", "Reports", "No product was due");
    go("header.page", "Utilization", "node-hours used");
    go("header.top", "Users", "ann");
    go("header.page", "Usage", "mean wait");
    go("header.page", "Audit log", "drain node n1");
    browser.wait_for("#audit", "give ann the role researcher");

    browser.open(&link);
    browser.wait_for("header.top", "Nodes");
    go("header.top", "Nodes", "1 drained");
    go("#list", "n1", "until it is resumed");
    assert_eq!(browser.count("header.page button"), 0);
    assert_eq!(browser.errors(), [""; 0]);
}
