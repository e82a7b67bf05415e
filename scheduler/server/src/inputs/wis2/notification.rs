//! Reads a WIS2 notification message. Nothing in one is trusted.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use isotach_workflow::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inputs::web::Checksum;

const LONGEST_ID: usize = 1000;
/// WIS2 allows 4 KiB, before it is unpacked.
const LONGEST_INLINE: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub heard: Time,
    /// The same from every cache, and for every version of the data.
    pub data_id: String,
    /// Tells the versions apart.
    pub published: Time,
    /// The data's own time, or the start of its period.
    pub time: Option<Time>,
    pub is_deletion: bool,
    pub url: Option<String>,
    pub length: Option<u64>,
    pub checksum: Option<Checksum>,
    pub inline: Option<Inline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inline {
    encoding: String,
    value: String,
}

impl Notification {
    pub fn read(payload: &[u8], heard: Time) -> Result<Notification, String> {
        let message: Value =
            serde_json::from_slice(payload).map_err(|error| format!("it is not JSON: {error}"))?;
        let properties = &message["properties"];
        let time = |key: &str| properties[key].as_str()?.parse::<Time>().ok();
        let links = message["links"].as_array().map_or(&[][..], Vec::as_slice);
        let link = |rel: &str| links.iter().find(|link| link["rel"] == rel);
        let data = link("update").or(link("canonical"));
        let data_id = properties["data_id"].as_str().filter(|id| (1..=LONGEST_ID).contains(&id.len()));
        let integrity = properties.get("integrity").filter(|it| !it.is_null());
        Ok(Notification {
            heard,
            data_id: data_id.ok_or("it has no `data_id`")?.to_owned(),
            published: time("pubtime").ok_or("it has no `pubtime`")?,
            time: time("datetime").or(time("start_datetime")),
            is_deletion: link("deletion").is_some(),
            url: data.and_then(|link| link["href"].as_str()).map(str::to_owned),
            length: data.and_then(|link| link["length"].as_u64()),
            checksum: integrity
                .map(Checksum::deserialize)
                .transpose()
                .map_err(|_| "its `integrity` cannot be read")?,
            inline: Inline::deserialize(&properties["content"]).ok(),
        })
    }

    /// Whether it says nothing new beside `other`, of the same `data_id`.
    pub fn repeats(&self, other: &Notification) -> bool {
        let same_content = self.checksum.is_some() && self.checksum == other.checksum;
        self.is_deletion == other.is_deletion
            && (self.published == other.published || same_content || self.is_deletion)
    }
}

impl Inline {
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match &*self.encoding {
            "utf-8" => Some(self.value.clone().into_bytes()),
            "base64" => STANDARD.decode(&self.value).ok(),
            "gzip" => {
                let (packed, mut bytes) = (STANDARD.decode(&self.value).ok()?, Vec::new());
                flate2::read::GzDecoder::new(&*packed)
                    .take(LONGEST_INLINE + 1)
                    .read_to_end(&mut bytes)
                    .ok()?;
                (bytes.len() as u64 <= LONGEST_INLINE).then_some(bytes)
            }
            _ => None,
        }
    }
}
