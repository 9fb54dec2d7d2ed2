//! One of opencode's JSONC files, changed so that the user's comments and layout stay.

use std::path::PathBuf;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use sys::{Error, ErrorKind, Result, files};

const BOM: &str = "\u{feff}";
const LARGEST_FILE: u64 = 4 << 20;
/// Both majors read the first; only opencode 2 reads the second.
const LISTS: [&str; 2] = ["plugin", "plugins"];

pub(crate) struct SettingsFile {
    pub path: PathBuf,
    /// `None` if the file does not exist.
    pub before: Option<String>,
    root: CstRootNode,
}

/// A plugin in a list: `"spec"`, `["spec", options]` or `{ "package": "spec", "options": … }`.
pub(crate) struct PluginEntry<'a> {
    pub file: &'a SettingsFile,
    pub spec: String,
    pub options: Option<Value>,
    /// Whether opencode 1 reads its list and its form.
    pub suits_both_majors: bool,
    node: CstNode,
}

impl SettingsFile {
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let unusable = |cause: &str| {
            Error::new(ErrorKind::Config, format!("{}: {cause}", path.display())).hint("Mend it, then try again")
        };
        if path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
            return Err(unusable(&format!("it is larger than the limit of {} MiB", LARGEST_FILE >> 20)));
        }
        let before = files::read(&path)?.map(String::from_utf8).transpose().map_err(|_| unusable("it is not UTF-8"))?;
        let text = before.as_deref().unwrap_or_default().trim_start_matches(BOM);
        // opencode takes comments and trailing commas, and no other liberty.
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        let root = CstRootNode::parse(text, &options).map_err(|error| unusable(&error.to_string()))?;
        if root.value().is_some() && root.object_value().is_none() {
            return Err(unusable("it holds no JSON object"));
        }
        let file = Self { path: path.clone(), before, root };
        match file.value("plugin") {
            Some(Value::Array(_) | Value::Null) | None => Ok(file),
            Some(_) => Err(unusable("`plugin` is not a list")),
        }
    }

    fn object(&self) -> CstObject {
        self.root.object_value_or_set()
    }

    /// Of a key that is there twice, the last counts.
    fn node(&self, key: &str) -> Option<CstNode> {
        let properties = self.root.object_value()?.properties();
        properties.iter().rfind(|property| property.decoded_name().as_deref() == Some(key))?.value()
    }

    pub fn value(&self, key: &str) -> Option<Value> {
        self.node(key)?.to_serde_value()
    }

    /// Does nothing if the key is there.
    pub fn add(&self, key: &str, value: Value) {
        if self.node(key).is_none() {
            self.object().append(key, input(value));
        }
    }

    pub fn entries(&self) -> Vec<PluginEntry<'_>> {
        let entry = |list: &str, node: CstNode| {
            let value = node.to_serde_value()?;
            let spec = value.as_str().or(value[0].as_str()).or(value["package"].as_str())?.to_owned();
            let options = value.get(1).or(value.get("options")).cloned();
            Some(PluginEntry {
                file: self,
                spec,
                options,
                suits_both_majors: list == LISTS[0] && !value.is_object(),
                node,
            })
        };
        let nodes = |list| self.node(list).and_then(|node| node.as_array()).map(|array| array.elements());
        let entries = |list| nodes(list).into_iter().flatten().filter_map(move |node| entry(list, node));
        LISTS.into_iter().flat_map(entries).collect()
    }

    /// At the end, so that no listed plugin replaces the shell afterwards.
    pub fn add_plugin(&self, spec: &str, options: Option<Value>) {
        let list = self.node("plugin").and_then(|node| node.as_array());
        let entry = options.map_or_else(|| spec.into(), |options| Value::Array(vec![spec.into(), options]));
        list.unwrap_or_else(|| self.object().array_value_or_set("plugin")).append(input(entry));
    }

    /// `None` for a file that does not exist and has been given nothing.
    pub fn text(&self) -> Option<String> {
        let bom = if self.before.as_ref().is_some_and(|text| text.starts_with(BOM)) { BOM } else { "" };
        (self.before.is_some() || self.root.value().is_some()).then(|| format!("{bom}{}", self.root))
    }
}

impl PluginEntry<'_> {
    /// Its options, and the comments among them, stay.
    pub fn point_at(&self, spec: &str) {
        let first = self.node.as_array().and_then(|pair| pair.elements().into_iter().next());
        if let Some(text) = first.as_ref().unwrap_or(&self.node).as_string_lit() {
            text.set_raw_value(Value::from(spec).to_string());
        }
    }

    pub fn remove(self) {
        self.node.remove();
    }
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(value),
        Value::Number(value) => CstInputValue::Number(value.to_string()),
        Value::String(value) => CstInputValue::String(value),
        Value::Array(values) => CstInputValue::Array(values.into_iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(map.into_iter().map(|(key, value)| (key, input(value))).collect()),
    }
}
