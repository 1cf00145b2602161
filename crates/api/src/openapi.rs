//! The OpenAPI description, made from the table of operations and from the types.

use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{
    operations::{self, Audience, Operation, Reply},
    schemas,
};

const ABOUT: &str = "Fields and routes are added, and never renamed or removed. A request below /api/v1 with an \
    unknown field or query parameter gets 400. CDP itself is at /cdp and at each lease's URL.";

pub fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    // A field that may be left out of a request is always there in a reply, so each direction has its own generator.
    let mut requests = settings.clone().for_deserialize().into_generator();
    let mut replies = settings.for_serialize().into_generator();

    let mut paths = json!({});
    for operation in operations::all() {
        if operation.audience == Audience::Public {
            let method = operation.method.as_str().to_lowercase();
            paths[operation.path][method] = describe(&operation, &mut requests, &mut replies);
        }
    }
    let problem = content(
        "application/json",
        replies.subschema_for::<schemas::Problem>().into(),
    );

    // A type that travels both ways gets the looser description, which is that of a request.
    let mut definitions = replies.take_definitions(true);
    definitions.extend(requests.take_definitions(true));
    for definition in definitions.values_mut() {
        hide_internal_fields(definition);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "tabmux",
            "version": "1",
            "description": ABOUT,
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "security": [{"bearer": []}, {"query": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "query": {"type": "apiKey", "in": "query", "name": "token"},
            },
            "responses": {"Problem": {"description": "Why not", "content": problem}},
            "schemas": used_definitions(&paths, definitions),
        },
    })
}

fn describe(
    operation: &Operation,
    requests: &mut SchemaGenerator,
    replies: &mut SchemaGenerator,
) -> Value {
    let mut parameters = Vec::new();
    for (name, schema) in operation.path_parameters() {
        let schema = schema(requests);
        parameters.push(json!({"name": name, "in": "path", "required": true, "schema": schema}));
    }
    for (name, schema) in &operation.query {
        parameters.push(json!({"name": name, "in": "query", "schema": schema(requests)}));
    }
    let reply = match operation.reply {
        Reply::Json(schema) => content("application/json", schema(replies).into()),
        Reply::Other(media_type) => content(media_type, json!({"type": "string"})),
        Reply::Undescribed => json!({}),
    };
    let mut id = format!("{:?}", operation.id);
    id[..1].make_ascii_lowercase();
    let mut described = json!({
        "operationId": id,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Success", "content": reply},
            "default": {"$ref": "#/components/responses/Problem"},
        },
    });
    if let Some(schema) = operation.body {
        let body = content("application/json", schema(requests).into());
        described["requestBody"] = json!({"required": true, "content": body});
    }
    described
}

fn content(media_type: &str, schema: Value) -> Value {
    json!({media_type: {"schema": schema}})
}

/// Some fields are for tabmux's own commands, and mean nothing from another machine.
fn hide_internal_fields(definition: &mut Value) {
    if let Some(Value::Object(properties)) = definition.get_mut("properties") {
        properties.retain(|_, property| property.get("x-internal").is_none());
    }
}

/// Leaves out the types that only hidden fields have.
fn used_definitions(paths: &Value, mut definitions: Map<String, Value>) -> Map<String, Value> {
    let text = json!([paths, definitions]).to_string();
    definitions.retain(|name, _| {
        name == "Problem" || text.contains(&format!("\"#/components/schemas/{name}\""))
    });
    definitions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_leads_somewhere() {
        let document = document();
        let text = document.to_string();
        let references: Vec<_> = text.split("\"$ref\":\"#").skip(1).collect();
        assert!(references.len() > 50);
        for rest in references {
            let (pointer, _) = rest.split_once('"').unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }

    /// Generated clients have these names in them.
    #[test]
    fn the_released_names_are_still_there() {
        let document = document();
        let schemas = "Name Problem Status LeaseRequest Login LeaseGrant Ask Answer Lease Listing Cleanup Call \
            CommandLog Session Health Token Link Event";
        for name in schemas.split(' ') {
            assert!(
                document["components"]["schemas"][name].is_object(),
                "{name}"
            );
        }
        let operations = "status listBrowsers browserLog takeLease endLease listTabs thumbnail ask awaitAnswer answer \
            addLogins down listTokens createToken revokeToken dashboardLink listLinks events listSessions \
            createSession showSession terminateSession sessionLog health metrics";
        let text = document.to_string();
        for id in operations.split(' ') {
            assert!(text.contains(&format!("\"operationId\":\"{id}\"")), "{id}");
        }
    }

    #[test]
    fn what_only_tabmux_itself_sends_is_left_out() {
        let document = document();
        let fields = &document["components"]["schemas"]["LeaseRequest"]["properties"];
        assert!(fields["only"].is_object());
        assert!(fields["launch"].is_null());
        assert!(document["paths"]["/api/v1/stop"].is_null());
    }
}
