//! A form that comes back with all that was typed, and with each error beside its field.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use isotach_server::Error;
use isotach_workflow::counted;
use maud::{Markup, html};

use super::words::sentence;
use super::{Page, Section, Visit};
use crate::failure::Failure;

pub type Fields = BTreeMap<String, String>;

#[derive(Default)]
pub struct Entries {
    pub values: Fields,
    faults: Fields,
    /// What is wrong, if it is no one field.
    refusal: Option<Failure>,
}

/// What was typed into a field, or `None` if it is blank.
pub fn given(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Entries {
    pub fn of(values: Fields) -> Entries {
        Entries { values, ..Entries::default() }
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.values.insert(name.into(), value.into());
    }

    /// As it was typed.
    pub fn text(&self, name: &str) -> &str {
        self.values.get(name).map_or("", |text| text)
    }

    pub fn given(&self, name: &str) -> Option<String> {
        given(self.text(name))
    }

    /// `None` if it is blank, or if it is wrong, which is then noted.
    pub fn read<T, E: Display>(&mut self, name: &str, read: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        read(&self.given(name)?).map_err(|error| self.fault(name, error)).ok()
    }

    pub fn fault(&mut self, name: &str, why: impl Display) {
        self.faults.insert(name.into(), why.to_string());
    }

    /// An error that begins with a field's name and a colon goes beside that field.
    pub fn refuse(&mut self, error: Error) {
        let failure = Failure::from(error);
        match failure.text.split_once(": ").filter(|(name, _)| self.values.contains_key(*name)) {
            Some((name, why)) => self.fault(name, why),
            None => self.refusal = Some(failure),
        }
    }

    pub fn is_sound(&self) -> bool {
        self.faults.is_empty() && self.refusal.is_none()
    }

    /// Shows the page that holds this form, with the status of what is wrong with it.
    pub fn shown(&self, visit: &Visit, section: Section, page: Result<Page, Error>) -> Response {
        let status = self.refusal.as_ref().map_or(StatusCode::UNPROCESSABLE_ENTITY, |failure| failure.status);
        match page.is_err() || self.is_sound() {
            true => visit.show(Some(section), page),
            false => (status, visit.show(Some(section), page)).into_response(),
        }
    }

    /// For the top of the form.
    pub fn summary(&self) -> Markup {
        html! {
            @if let Some(failure) = &self.refusal { p.note.bad.wide role="alert" { (sentence(&failure.text)) } }
            @else if !self.is_sound() { p.note.bad.wide role="alert" { "Nothing was done: please correct " (counted(self.faults.len(), "field")) "." } }
        }
    }

    /// Around a control of the caller's own.
    pub fn field(&self, name: &str, label: &str, help: &str, control: Markup) -> Markup {
        html! {
            label.field data-field=(name) {
                span { (label) }
                (control)
                @if let Some(why) = self.faults.get(name) { strong.fault { i aria-hidden="true" { "✕ " } (sentence(why)) } }
                @if !help.is_empty() { small { (sentence(help)) } }
            }
        }
    }

    pub fn input(&self, name: &str, label: &str, help: &str) -> Markup {
        let is_wrong = self.faults.contains_key(name);
        let control = html! {
            input name=(name) value=(self.text(name)) autocapitalize="off" spellcheck="false" aria-invalid=[is_wrong.then_some("true")] autofocus[is_wrong];
        };
        self.field(name, label, help, control)
    }

    /// Each option is a value and its words.
    pub fn select<'a>(
        &self,
        name: &str,
        label: &str,
        help: &str,
        options: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Markup {
        let is_wrong = self.faults.contains_key(name);
        let control = html! {
            select name=(name) aria-invalid=[is_wrong.then_some("true")] autofocus[is_wrong] {
                @for (value, words) in options { option value=(value) selected[value == self.text(name)] { (words) } }
            }
        };
        self.field(name, label, help, control)
    }

    pub fn tick(&self, name: &str, label: &str, help: &str) -> Markup {
        html! {
            label.field.ticked {
                span { input type="checkbox" name=(name) value="true" checked[self.text(name) == "true"]; (label) }
                @if !help.is_empty() { small { (sentence(help)) } }
            }
        }
    }
}
