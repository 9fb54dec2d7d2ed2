//! Generates `config.schema.json`, and keeps the example, the reference and the docs' samples true to it.
//!
//! Keys and types come from the config's own types, defaults from the example (which another test holds
//! to the real ones), and meanings from the reference. `npm run schema` rewrites the file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use sys::files;

use super::{BaseBranch, BranchPrefix, Commands, Config, PathPattern, ProjectId};

/// For the values that are read by hand.
macro_rules! shaped {
    ($($name:ty => $shape:tt)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($shape)
            }
        }
    )*};
}

shaped! {
    ProjectId => { "type": "string", "maxLength": 100, "pattern": r#"^[^-./\\:*?"<>|][^/\\:*?"<>|]*$"# }
    BranchPrefix => { "type": "string" }
    PathPattern => { "type": "string", "pattern": "^[^$]" }
    Commands => { "anyOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" } }] }
    BaseBranch => { "anyOf": [{ "type": "string" }, {
        "type": "object",
        "properties": { "command": { "type": "string" } },
        "required": ["command"],
        "additionalProperties": false
    }] }
}

fn package() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(name: impl AsRef<Path>) -> String {
    std::fs::read_to_string(package().join(name)).unwrap().replace("\r\n", "\n")
}

fn toml_value(text: &str) -> Value {
    toml::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

/// Calls `visit` with each key's dotted name and schema.
fn each_key(schema: &mut Value, prefix: &str, visit: &mut dyn FnMut(&str, &mut Value)) {
    let table = if schema.get("items").is_some() { &mut schema["items"] } else { schema };
    for (name, inner) in table.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let key = format!("{prefix}{name}");
        visit(&key, inner);
        each_key(inner, &format!("{key}."), visit);
    }
}

/// The reference's rows: each key's default and meaning.
fn reference() -> BTreeMap<String, (String, String)> {
    let (mut rows, mut table) = (BTreeMap::new(), String::new());
    for line in read("docs/configuration.md").lines() {
        if let Some(heading) = line.strip_prefix('#') {
            table = heading.trim_matches(['#', ' ', '`', '[', ']']).into();
        } else if let [key, default, meaning] =
            line.trim_matches('|').split(" | ").map(str::trim).collect::<Vec<_>>()[..]
            && key.starts_with('`')
        {
            rows.insert(format!("{table}.{}", key.trim_matches('`')), (default.into(), meaning.into()));
        }
    }
    rows
}

/// TOML has no null: an optional key is left out.
fn without_null(schema: &mut Value) {
    let Some(map) = schema.as_object_mut() else { return };
    for key in ["type", "anyOf"] {
        if let Some(Value::Array(choices)) = map.get_mut(key) {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
            match choices[..] {
                [Value::Object(_)] => {
                    let only = choices.remove(0);
                    return *schema = only;
                }
                [Value::String(_)] => map[key] = choices.remove(0),
                _ => {}
            }
        }
    }
}

fn generated() -> Value {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = generator.into_root_schema_for::<Config>().to_value();
    let (example, reference) = (toml_value(&read("config.example.toml")), reference());
    each_key(&mut schema, "", &mut |key, inner| {
        without_null(inner);
        let map = inner.as_object_mut().unwrap();
        map.retain(|name, _| !["description", "default", "format"].contains(&name.as_str()));
        map.extend(reference.get(key).map(|(_, meaning)| ("description".into(), json!(meaning))));
        let default = example.pointer(&format!("/{}", key.replace('.', "/"))).filter(|value| !value.is_object());
        map.extend(default.map(|default| ("default".into(), default.clone())));
    });
    schema["title"] = json!("opencode-relay's config.toml");
    schema
}

#[test]
fn the_shipped_schema_is_current() {
    let text = serde_json::to_string_pretty(&generated()).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        files::write_if_changed(&package().join("config.schema.json"), &text).unwrap();
    }
    assert!(read("config.schema.json") == text, "config.schema.json is out of date. Run `npm run schema`");
}

#[test]
fn the_example_and_the_reference_have_every_key_with_its_default() {
    let (example, mut reference, mut wrong) = (read("config.example.toml"), reference(), Vec::new());
    each_key(&mut generated(), "", &mut |key, schema| {
        let Some((table, name)) = key.rsplit_once('.') else { return };
        let Some((shown, _)) = reference.remove(key) else { return wrong.push(format!("the reference lacks {key}")) };
        let is_list_of_tables = schema["items"]["properties"].is_object();
        match schema.get("default") {
            // A long text is not repeated.
            Some(default) if shown == "see the example" && default.to_string().len() > 60 => {}
            Some(default)
                if toml::from_str::<Value>(&format!("v = {}", shown.trim_matches('`')))
                    .is_ok_and(|shown| shown["v"] == *default) => {}
            Some(default) => wrong.push(format!("the default of {key} is {default}, not {shown}")),
            None if table.contains('.') || is_list_of_tables && example.contains(&format!("[[{key}]]")) => {}
            None => wrong.push(format!("the example lacks {name} in [{table}]")),
        }
    });
    wrong.extend(reference.keys().map(|key| format!("the reference has {key}, which does not exist")));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_tables_that_the_example_has_as_comments_are_valid() {
    let example = read("config.example.toml");
    let blocks = example.split("\n\n").filter_map(|block| block.find("# [[").map(|start| &block[start..]));
    let texts: Vec<_> =
        blocks.map(|block| block.lines().map(|line| &line[2..]).collect::<Vec<_>>().join("\n")).collect();
    assert!(!texts.is_empty());
    assert_eq!(texts.iter().filter_map(|text| config_mistake(text)).collect::<Vec<_>>(), [""; 0]);
}

fn config_mistake(text: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sample");
    files::write(&file, text).unwrap();
    super::load(&file, &folder.path().join("home")).err().map(|error| error.to_string())
}

/// A `toml` block is this plugin's config, unless more follows the word, as in `toml cc-connect`.
fn sample_mistake(info: &str, text: &str) -> Option<String> {
    match info.split_whitespace().collect::<Vec<_>>()[..] {
        ["toml"] => config_mistake(text),
        ["toml", ..] => toml::from_str::<toml::Table>(text).err().map(|error| error.to_string()),
        ["json", ..] => serde_json::from_str::<Value>(text).err().map(|error| error.to_string()),
        ["jsonc", ..] => jsonc_parser::parse_to_value(text, &Default::default()).err().map(|error| error.to_string()),
        _ => None,
    }
}

#[test]
fn every_toml_and_json_sample_in_the_docs_is_valid() {
    let mut pages: Vec<_> = files::entries(&package()).map(|entry| entry.path()).collect();
    for folder in ["docs", "examples"] {
        files::walk(&package().join(folder), |entry| {
            pages.push(entry.path());
            Ok(entry.file_name() != "node_modules")
        })
        .unwrap();
    }
    let (mut samples, mut wrong) = (0, Vec::new());
    for page in pages.iter().filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let text = read(page);
        let mut lines = text.lines().map(str::trim_start).enumerate();
        while let Some((number, fence)) = lines.find(|(_, line)| line.starts_with("```")) {
            let body: Vec<_> =
                lines.by_ref().map(|(_, line)| line).take_while(|line| !line.starts_with("```")).collect();
            samples += usize::from(fence.starts_with("```toml"));
            let mistake = sample_mistake(fence.trim_start_matches('`'), &body.join("\n"));
            wrong.extend(mistake.map(|mistake| format!("{}:{}: {mistake}", page.display(), number + 1)));
        }
    }
    assert!(samples > 0 && wrong.is_empty(), "{wrong:#?}");
}
