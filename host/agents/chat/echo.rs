//! The fields of a reply that its server wants back in later requests.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const VERSION: u32 = 1;
const FIELDS: [&str; 4] = [
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
];

/// The `model_data` of a message or a call.
#[derive(Serialize, Deserialize)]
pub(super) struct Echo {
    version: u32,
    /// Another model's server may refuse the fields, or fail to verify their signatures.
    model: String,
    fields: Map<String, Value>,
}

impl Echo {
    pub fn of(model: &str, mut fields: Map<String, Value>) -> Self {
        fields.retain(|name, value| FIELDS.contains(&name.as_str()) && !value.is_null());
        Self {
            version: VERSION,
            model: model.into(),
            fields,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn to_data(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    pub fn for_model(model: &str, data: Option<&str>) -> Option<Self> {
        let echo: Self = serde_json::from_str(data?).ok()?;
        // Filtered again, since a hook can write the data.
        (echo.version == VERSION && echo.model == model).then(|| Self::of(model, echo.fields))
    }

    pub fn add_to(self, sent: &mut Value) {
        for (name, value) in self.fields {
            sent[name] = value;
        }
    }
}
