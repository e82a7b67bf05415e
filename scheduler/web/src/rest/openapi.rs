//! The OpenAPI description, made from the endpoints, the `.proto` files and the table of roles.

use std::collections::BTreeSet;

use isotach_server::least_role;
use serde_json::{Map, Value, json};

use super::check::check;
use super::demands::{self, described};
use super::endpoints::{ENDPOINTS, Endpoint};
use super::messages::{Field, Kind, MESSAGES, Shape};
use super::request::IDEMPOTENCY_KEY;
use super::{REASON, ROOT};
use crate::failure::FAILURES;

pub fn description() -> Value {
    let mut paths = json!({});
    let mut given = BTreeSet::new();
    for endpoint in ENDPOINTS {
        paths[format!("{ROOT}{}", endpoint.path)][endpoint.method.as_str().to_lowercase()] =
            operation(endpoint);
        gather(Kind::Message(endpoint.rpc().output), &mut given);
    }
    paths[format!("{ROOT}/events")]["get"] = events();
    given.insert("Happening");

    let mut schemas = json!({ "Failure": {
        "type": "object",
        "required": ["error"],
        "properties": { "error": { "type": "string", "description": "A sentence for a person." } },
    }});
    for name in given {
        schemas[name] = answer(name);
    }
    let failures = FAILURES.iter().map(|(status, _, about)| {
        (
            status.as_str().to_owned(),
            json!({ "description": about, "content": content(reference("Failure")) }),
        )
    });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Isotach",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Times are RFC 3339 in UTC, and lengths of time are seconds. \
                A call that changes something is answered once the change is on disk.",
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": failures.collect::<Map<_, _>>(),
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "From `isotach tokens create`." },
            },
        },
    })
}

fn operation(endpoint: &Endpoint) -> Value {
    let (rpc, message) = (endpoint.rpc(), &MESSAGES[endpoint.rpc().input]);
    let mut body = demands::of(rpc).clone();
    let header =
        |name, about, schema| json!({ "name": name, "in": "header", "description": about, "schema": schema });
    let mut parameters = Vec::from_iter(
        message
            .field(IDEMPOTENCY_KEY.1)
            .map(|key| header(IDEMPOTENCY_KEY.0, &*key.about, body["properties"][key.name].clone())),
    );
    for field in
        message.fields.iter().filter(|field| !endpoint.has_body() || endpoint.has_in_path(field.name))
    {
        parameters.push(take_parameter(endpoint, field, &mut body));
    }
    if !endpoint.method.is_safe() {
        parameters.push(header(REASON, "Why, for the audit log.", json!({ "type": "string" })));
    }
    let role = least_role(rpc.name).expect("every call has a rule");
    let mut operation = json!({
        "operationId": endpoint.call,
        "tags": [endpoint.path.split('/').nth(1)],
        "description": format!("{} Needs the role {role}.", rpc.about).trim(),
        "parameters": parameters,
        "responses": responses(json!({ "description": "Done.", "content": content(reference(rpc.output)) })),
    });
    if endpoint.has_body() {
        operation["requestBody"] =
            json!({ "required": check(&body, &json!({})).is_err(), "content": content(body) });
    }
    operation
}

fn events() -> Value {
    let page = json!({
        "type": "object",
        "required": ["happenings", "last_event_id"],
        "properties": {
            "happenings": { "type": "array", "items": reference("Happening") },
            "last_event_id": { "type": ["string", "null"], "description": "The next page's Last-Event-ID." },
        },
    });
    let event = json!({
        "description": "A stream in which each event's data is a Happening, or a page of them.",
        "content": { "text/event-stream": {}, "application/json": { "schema": page } },
    });
    json!({
        "operationId": "follow",
        "tags": ["events"],
        "description": "With `Accept: text/event-stream`, what happens, as server-sent events that never end. \
            Otherwise, at once, up to 1,000 that have happened. Needs the role viewer.",
        "parameters": [
            { "name": "from", "in": "query", "schema": { "type": "integer", "minimum": 0, "maximum": u64::MAX } },
            { "name": "Last-Event-ID", "in": "header", "schema": { "type": "string" } },
        ],
        "responses": responses(event),
    })
}

/// Takes the field out of the `request`'s schema.
fn take_parameter(endpoint: &Endpoint, field: &Field, request: &mut Value) -> Value {
    let in_path = endpoint.has_in_path(field.name);
    let schema = request["properties"].as_object_mut().and_then(|all| all.remove(field.name));
    let mut schema = demands::never_null(schema.expect("every field has a schema"));
    if in_path && field.kind == Kind::Text && schema.get("pattern").is_none() {
        schema["minLength"] = 1.into();
    }
    let mut is_required = in_path;
    if let Some(Value::Array(required)) = request.get_mut("required") {
        is_required |= required.contains(&field.name.into());
        required.retain(|name| name != field.name);
    }
    let place = if in_path { "path" } else { "query" };
    json!({ "name": field.name, "in": place, "required": is_required, "description": field.about, "schema": schema })
}

fn responses(success: Value) -> Value {
    let mut responses = json!({ "200": success });
    for (status, ..) in FAILURES {
        responses[status.as_str()] = json!({ "$ref": format!("#/components/responses/{}", status.as_str()) });
    }
    responses
}

/// An answer has every field.
fn answer(name: &str) -> Value {
    let message = &MESSAGES[name];
    let schema = |field: &Field| {
        let shaped = match (field.shape, field.kind) {
            (Shape::Optional, Kind::Message(name)) => {
                json!({ "anyOf": [reference(name), { "type": "null" }] })
            }
            (shape, kind) => demands::shaped(demands::plain(kind, reference), shape),
        };
        (field.name.into(), described(shaped, &field.about))
    };
    let properties: Map<_, _> = message.fields.iter().map(schema).collect();
    let required: Vec<_> = properties.keys().collect();
    described(json!({ "type": "object", "required": required, "properties": properties }), &message.about)
}

fn gather(kind: Kind, names: &mut BTreeSet<&'static str>) {
    if let Kind::Message(name) = kind
        && names.insert(name)
    {
        MESSAGES[name].fields.iter().for_each(|field| gather(field.kind, names));
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn content(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}
