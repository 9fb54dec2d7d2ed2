//! For `#[serde(with)]`: an object id that is stored as hex. Text that is no id counts as none.

use git2::Oid;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<S: Serializer>(id: &Option<Oid>, serializer: S) -> Result<S::Ok, S::Error> {
    id.map(|id| id.to_string()).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Oid>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.as_deref().and_then(crate::id))
}
