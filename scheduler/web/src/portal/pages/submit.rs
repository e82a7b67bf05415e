//! Submitting a job: from a form made of a template's parameters, or as a script.

use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, Form, Multipart, Path};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{
    Gap, JobOptions, MAX_SCRIPT_BYTES, Parameter, Program, Project, Submission, Template, TemplateList,
};
use isotach_server::{Error, check_parameter};
use isotach_workflow::{Span, Time, counted, parse_memory_mib};
use maud::{Markup, html};

use crate::portal::addresses::segment;
use crate::portal::form::{Entries, Fields};
use crate::portal::times::length;
use crate::portal::words::capitalized;
use crate::portal::{LARGEST_FORM, Page, Routes, Section, Visit, assets};

const MOST_GAPS: usize = 6;
/// Each one's name, label and help. All may be left blank.
const OPTIONS: [(&str, &str, &str); 10] = [
    ("time_limit", "Time limit", "Such as 90m. A short one fits more gaps."),
    ("nodes", "Nodes", "Whole ones, unless cores are given."),
    ("cores", "Cores", "On each node."),
    ("memory", "Memory", "On each node, such as 4G."),
    ("gpus", "GPUs", "On each node."),
    ("pool", "Pool", ""),
    ("folder", "Folder to run in", "By default your home folder."),
    ("begin", "Not before", "In UTC, such as 2027-01-01 18:00."),
    ("array", "Array", "Such as 1-100, or 1-100%5."),
    ("dependency", "After other jobs", "Such as afterok:12."),
];
const INTERRUPTIONS: [(&str, &str); 4] = [
    ("", "As usual"),
    ("none", "No"),
    ("requeue", "Yes: start it again"),
    ("checkpoint", "Yes: it saves its work"),
];

pub fn routes() -> Routes {
    Routes::new()
        .route("/submit", get(first))
        .route("/submit/templates/{name}", get(template_form).post(submit_template))
        .route(
            "/submit/script",
            get(script_form)
                .post(submit_script)
                .layer(DefaultBodyLimit::max(MAX_SCRIPT_BYTES + LARGEST_FORM)),
        )
}

async fn templates(visit: &Visit) -> Result<TemplateList, Error> {
    if !visit.caller.may_call("Submit") {
        return Err(Error::Denied("submitting a job needs the role researcher".into()));
    }
    visit.call("ListTemplates", |api| async move { api.templates().await }).await
}

fn named<'a>(list: &'a TemplateList, name: &str) -> Result<&'a Template, Error> {
    let found = list.templates.iter().find(|template| template.name == name);
    found.ok_or_else(|| Error::NotFound(format!("there is no template named `{name:.60}`")))
}

fn field_of(parameter: &Parameter) -> String {
    format!("value.{}", parameter.name)
}

/// With the defaults filled in, and a key of its own.
fn blank(template: Option<&Template>) -> Result<Entries, Error> {
    let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    let random = random.map_err(|_| anyhow::anyhow!("the system gives no random numbers"))?;
    let mut entries = Entries::default();
    entries.set("key", format!("{:x}", u128::from_le_bytes(random.expose())));
    for parameter in template.iter().flat_map(|template| &template.parameters) {
        entries.set(&field_of(parameter), parameter.default.clone().unwrap_or_default());
    }
    Ok(entries)
}

async fn first(visit: Visit) -> Response {
    opened(&visit, |list| Ok(list.templates.first())).await
}

async fn template_form(visit: Visit, Path(name): Path<String>) -> Response {
    opened(&visit, |list| named(list, &name).map(Some)).await
}

async fn script_form(visit: Visit) -> Response {
    opened(&visit, |_| Ok(None)).await
}

async fn opened(
    visit: &Visit,
    choose: impl FnOnce(&TemplateList) -> Result<Option<&Template>, Error>,
) -> Response {
    let page = async {
        let list = templates(visit).await?;
        let template = choose(&list)?;
        page(visit, &list, template, &blank(template)?).await
    };
    visit.show(Some(Section::Jobs), page.await)
}

async fn submit_template(visit: Visit, Path(name): Path<String>, Form(fields): Form<Fields>) -> Response {
    let answer = async {
        let (list, mut entries) = (templates(&visit).await?, Entries::of(fields));
        let template = named(&list, &name)?;
        let mut submission = Submission { template: name.clone(), ..asked(&mut entries, true) };
        for parameter in &template.parameters {
            let field = field_of(parameter);
            let value = match (entries.text(&field), &*parameter.kind, &parameter.default) {
                ("", "boolean", _) => Ok("false".into()),
                ("", _, None) => Err(format!("it needs a value, which is {}", parameter.wanted())),
                ("", kind, Some(_)) if kind != "text" => continue,
                (text, _, Some(default)) if text == default => continue,
                (text, ..) => check_parameter(parameter, text),
            };
            match value {
                Ok(value) => drop(submission.values.insert(parameter.name.clone(), value)),
                Err(why) => entries.fault(&field, why),
            }
        }
        Ok(send(&visit, submission, entries, &list, Some(template)).await)
    };
    answer.await.unwrap_or_else(|error| visit.show(Some(Section::Jobs), Err(error)))
}

async fn submit_script(visit: Visit, form: Multipart) -> Response {
    let answer = async {
        let list = templates(&visit).await?;
        let (mut entries, mut upload) = (Entries::default(), None);
        if let Err(error) = receive(form, &mut entries, &mut upload).await {
            let fault = match error.status() {
                StatusCode::PAYLOAD_TOO_LARGE => {
                    format!("it is larger than the limit of {} MiB", MAX_SCRIPT_BYTES >> 20)
                }
                _ => error.body_text(),
            };
            entries.fault("file", fault);
        }
        // A browser forgets the file if the form comes back, so its text is kept in the box.
        if let Some(script) = &upload {
            entries.set("script", str::from_utf8(script).unwrap_or_default());
        }
        let script = upload.unwrap_or_else(|| entries.text("script").into());
        if script.trim_ascii().is_empty() && entries.is_sound() {
            entries.fault("file", "Choose a script that is not empty, or write one below.");
        }
        let mut submission = asked(&mut entries, false);
        submission.script_name = entries.text("script_name").into();
        submission.program.get_or_insert_default().script = Some(script);
        Ok(send(&visit, submission, entries, &list, None).await)
    };
    answer.await.unwrap_or_else(|error| visit.show(Some(Section::Jobs), Err(error)))
}

async fn receive(
    mut form: Multipart,
    entries: &mut Entries,
    upload: &mut Option<Vec<u8>>,
) -> Result<(), MultipartError> {
    while let Some(field) = form.next_field().await? {
        let name = field.name().unwrap_or_default().to_owned();
        match field.file_name().map(String::from) {
            Some(file) if file.is_empty() => {}
            Some(file) => {
                *upload = Some(field.bytes().await?.into());
                entries.set("script_name", file);
            }
            None => entries.set(&name, field.text().await?),
        }
    }
    Ok(())
}

/// What both forms may say.
fn asked(entries: &mut Entries, is_template: bool) -> Submission {
    let whole = |least: u32| {
        move |text: &str| {
            text.parse()
                .ok()
                .filter(|&count: &u32| count >= least)
                .ok_or_else(|| format!("`{text:.40}` is not a whole number of at least {least}"))
        }
    };
    let folder = entries
        .read("folder", |text| text.starts_with('/').then(|| text.to_owned()).ok_or("it must begin with /"));
    let options = JobOptions {
        nodes: entries.read("nodes", whole(1)),
        cores: entries.read("cores", whole(1)),
        gpus: entries.read("gpus", whole(0)),
        memory_mib: entries.read("memory", parse_memory_mib),
        begin: entries.read("begin", str::parse::<Time>).map(|time| time.to_string()),
        array: entries.given("array"),
        dependency: entries.given("dependency"),
        hold: entries.given("hold").is_some(),
        // It overrides a template's folder, but is where a script's own `--chdir` starts from.
        chdir: folder.clone().filter(|_| is_template),
        ..JobOptions::default()
    };
    Submission {
        name: entries.given("name").unwrap_or_default(),
        project: entries.given("project"),
        pool: entries.given("pool"),
        preemptible: entries.given("preemptible"),
        time_limit_s: entries.read("time_limit", str::parse::<Span>).map(Span::as_secs_f64),
        program: Some(Program { workdir: folder.unwrap_or_default(), ..Program::default() }),
        options: Some(options),
        ..Submission::default()
    }
}

async fn send(
    visit: &Visit,
    mut submission: Submission,
    mut entries: Entries,
    list: &TemplateList,
    template: Option<&Template>,
) -> Response {
    if entries.is_sound() {
        // The same form makes one job however often it is sent, and another if something in it is changed.
        if let Some(key) = entries.given("key") {
            let content = assets::digest(prost::Message::encode_to_vec(&submission));
            submission.idempotency_key = format!("form {key:.64} {content}");
        }
        match visit.call("Submit", |api| async move { api.submit(submission).await }).await {
            Ok(job) => {
                return visit.done(&format!("/jobs/{}", job.id), Ok(format!("Job {} is submitted.", job.id)));
            }
            Err(error) => entries.refuse(error),
        }
    }
    entries.shown(visit, Section::Jobs, page(visit, list, template, &entries).await)
}

fn template_url(template: &Template) -> String {
    format!("/submit/templates/{}", segment(&template.name))
}

async fn page(
    visit: &Visit,
    list: &TemplateList,
    chosen: Option<&Template>,
    entries: &Entries,
) -> Result<Page, Error> {
    let mut projects = visit.call("GetFairness", |api| async move { api.fairness().await }).await?.projects;
    projects.retain(|project| {
        project.members.iter().any(|member| member == "*" || *member == *visit.caller.name)
    });
    let gaps = visit.call("ListGaps", |api| async move { api.gaps().await }).await?.gaps;
    let body = html! {
        header.page { nav.trail aria-label="Trail" { a href="/jobs" { "Jobs" } } h1 { "Submit a job" } }
        div.submitting {
            nav #what .card.choices aria-label="What to run" {
                h2 { "What to run" }
                @for template in &list.templates {
                    a href=(template_url(template)) aria-current=[(chosen == Some(template)).then_some("page")] { strong { (template.name) } small { (template.description) } }
                }
                a href="/submit/script" aria-current=[chosen.is_none().then_some("page")] { strong { "Your own script" } small { "With #SBATCH or #PBS lines, or none" } }
                @if visit.caller.may_call("Reload") { @for error in &list.errors { pre.note.warn { (error) } } }
            }
            form #job .card.form method="post" action=(chosen.map_or("/submit/script".into(), template_url)) enctype=[chosen.is_none().then_some("multipart/form-data")] {
                input type="hidden" name="key" value=(entries.text("key"));
                @match chosen {
                    Some(template) => {
                        h2.wide { (template.name) small { (template.description) } }
                        (entries.summary())
                        @for parameter in &template.parameters { (control(parameter, entries)) }
                    }
                    None => (script_fields(entries)),
                }
                (options(entries, &projects, if chosen.is_some() { "template" } else { "script" }))
                div.wide { button.primary { "Submit" } }
            }
            (room(&gaps))
        }
    };
    Ok(Page::new("Submit a job", body))
}

fn control(parameter: &Parameter, entries: &Entries) -> Markup {
    let (field, label) = (field_of(parameter), capitalized(&parameter.name.replace('_', " ")));
    let form =
        Some(parameter.wanted()).filter(|_| !["boolean", "choice", "text"].contains(&&*parameter.kind));
    let need = (parameter.default.is_none() && parameter.kind != "boolean").then(|| "required".to_owned());
    let said =
        [Some(parameter.help.clone()).filter(|help| !help.is_empty()), form, need].into_iter().flatten();
    let help = said.map(|part| capitalized(part.trim_end_matches('.')) + ".").collect::<Vec<_>>().join(" ");
    let unchosen = parameter.default.is_none().then_some(("", "Choose…"));
    match &*parameter.kind {
        "boolean" => entries.tick(&field, &label, &help),
        "choice" => entries.select(
            &field,
            &label,
            &help,
            unchosen.into_iter().chain(parameter.choices.iter().map(|it| (&**it, &**it))),
        ),
        _ => entries.input(&field, &label, &help),
    }
}

fn script_fields(entries: &Entries) -> Markup {
    // A browser drops the first line break in the box.
    let text = html! { textarea name="script" rows="10" spellcheck="false" autocapitalize="off" placeholder="#!/bin/bash\n#SBATCH --nodes=2 --time=30\nmpirun ./model" { "\n" (entries.text("script")) } };
    html! {
        h2.wide { "Your own script" small { "Its #SBATCH or #PBS lines are honoured, and you are told of any that is not" } }
        (entries.summary())
        input type="hidden" name="script_name" value=(entries.text("script_name"));
        div.wide { (entries.field("file", "Upload it", "", html! { input type="file" name="file"; })) }
        div.wide { (entries.field("script", "Or write it here", "", text)) }
    }
}

fn options(entries: &Entries, projects: &[Project], source: &str) -> Markup {
    let mut names = OPTIONS.iter().map(|option| option.0).chain(["preemptible", "hold"]);
    let own = projects.iter().map(|project| (&*project.name, &*project.name));
    html! {
        hr.wide;
        (entries.input("name", "Name of the job", &format!("By default that of the {source}.")))
        @if !projects.is_empty() { (entries.select("project", "Project", "What its use is charged to.", [("", "Your usual one")].into_iter().chain(own))) }
        details.wide open[names.any(|name| entries.given(name).is_some())] {
            summary { "Size, time and more" small { "Each overrides what the " (source) " says" } }
            div.form {
                @for (name, label, help) in OPTIONS { (entries.input(name, label, help)) }
                (entries.select("preemptible", "May a forecast interrupt it?", "If so, it may borrow reserved nodes.", INTERRUPTIONS))
                (entries.tick("hold", "Hold it", "It waits until you release it."))
            }
        }
    }
}

fn room(gaps: &[Gap]) -> Markup {
    let names_pools = gaps.iter().any(|gap| gap.pool != gaps[0].pool);
    html! {
        section #room .card {
            h2 { "What would start now" }
            ul.rows { @for gap in gaps.iter().take(MOST_GAPS) { li {
                span.grow {
                    @if gap.nodes > 0 { (counted(gap.nodes as usize, "node")) } @else { (counted(gap.cores as usize, "core")) }
                    @if names_pools { span.under { (gap.pool) } }
                }
                span.number.quiet { "for up to " (length(Span::from_secs_f64(gap.time_limit_s))) }
            } } }
            @if gaps.is_empty() { p.none { "There is no room just now, so a job will wait its turn." } }
        }
    }
}
