//! Gathers a call's fields from the path, the query and the body.

use axum::extract::{RawPathParams, Request};
use axum::http::StatusCode;
use isotach_server::{Caller, largest_request};
use serde_json::{Map, Number, Value};

use super::check::{check, no_field};
use super::demands;
use super::endpoints::Endpoint;
use super::messages::{Field, Kind, MESSAGES, Message, Shape};
use crate::aside::aside_if_large;
use crate::failure::Failure;

/// The header that stands for the field of the same name.
pub const IDEMPOTENCY_KEY: (&str, &str) = ("Idempotency-Key", "idempotency_key");

pub async fn fields(
    endpoint: &'static Endpoint,
    caller: &Caller,
    path: &RawPathParams,
    request: Request,
) -> Result<Value, Failure> {
    let (head, body) = request.into_parts();
    let (message, query) = (&MESSAGES[endpoint.rpc().input], head.uri.query().unwrap_or_default());
    let (mut fields, mut bytes) = (Map::new(), head.uri.path().len() + query.len());
    if endpoint.has_body() {
        // To pass over `?dry_run=true` would carry out what was meant as a trial.
        if !query.is_empty() {
            return Err(Failure::malformed("this takes its fields as JSON in the body, and no query"));
        }
        let most = largest_request(caller.role);
        let body = axum::body::to_bytes(body, most).await.map_err(|_| Failure {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            text: format!("the body is cut short, or over the limit of {most} bytes"),
        })?;
        bytes += body.len();
        fields = aside_if_large(bytes, move || parse_body(&body)).await?;
    }
    for (name, text) in path.iter() {
        add(&mut fields, known(message, name)?, text)?;
    }
    for (name, text) in form_urlencoded::parse(query.as_bytes()) {
        add(&mut fields, known(message, &name)?, &text)?;
    }
    if let Some((key, field)) = head.headers.get(IDEMPOTENCY_KEY.0).zip(message.field(IDEMPOTENCY_KEY.1)) {
        fields.insert(field.name.into(), String::from_utf8_lossy(key.as_bytes()).into());
    }
    let (mut fields, schema) = (Value::from(fields), demands::of(endpoint.rpc()));
    let checked = aside_if_large(bytes, move || {
        make_whole(&mut fields);
        check(schema, &fields).map(|()| fields)
    });
    checked.await.map_err(Failure::malformed)
}

/// JSON Schema counts `4.0` as an integer, and some languages write no other kind. Serde does not.
fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0);
            if let Some(whole) = whole.and_then(|it| Number::from_i128(it as i128)) {
                *number = whole;
            }
        }
        _ => {}
    }
}

/// It is JSON whatever its `Content-Type`, which `curl -d` gets wrong.
fn parse_body(body: &[u8]) -> Result<Map<String, Value>, Failure> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(body)
        .map_err(|error| Failure::malformed(format!("the body is not a JSON object: {error}")))
}

fn known<'a>(message: &'a Message, name: &str) -> Result<&'a Field, Failure> {
    let unknown = || Failure::malformed(no_field(name, message.fields.iter().map(|field| field.name)));
    message.field(name).ok_or_else(unknown)
}

/// Text that is not of the field's kind stays text, to be refused with the rest.
fn add(fields: &mut Map<String, Value>, field: &Field, text: &str) -> Result<(), Failure> {
    let value = match field.kind {
        Kind::Flag => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        Kind::Number | Kind::Integer { .. } => text.parse().ok().map(Value::Number),
        _ => None,
    };
    let value = value.unwrap_or_else(|| text.into());
    match fields.get_mut(field.name) {
        Some(Value::Array(list)) if field.shape == Shape::List => list.push(value),
        Some(_) => return Err(Failure::malformed(format!("`{}` is given twice", field.name))),
        None if field.shape == Shape::List => drop(fields.insert(field.name.into(), vec![value].into())),
        None => drop(fields.insert(field.name.into(), value)),
    }
    Ok(())
}
