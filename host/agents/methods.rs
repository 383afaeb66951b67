//! The methods of `ctx` that know how a workspace is laid out. An embedder may replace them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::context::parse_time;
use super::tools::{Gated, web_cache};
use super::{ContextMethod, RunContext, async_trait};
use crate::HostResult;

pub(super) fn standard() -> BTreeMap<String, Box<dyn ContextMethod>> {
    let methods: [(&str, Box<dyn ContextMethod>); 3] = [
        ("filter_transcript", Box::new(FilterTranscript)),
        ("load_diary_today", Box::new(LoadDiaryToday)),
        ("curate_web_cache", Box::new(CurateWebCache)),
    ];
    methods.map(|(name, method)| (name.into(), method)).into()
}

fn optional_text(args: &[Value], number: usize) -> HostResult<Option<&str>> {
    match args.get(number - 1) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(format!("bad argument #{number}: expected a string").into()),
    }
}

struct FilterTranscript;

#[async_trait]
impl ContextMethod for FilterTranscript {
    async fn call(&self, run: &RunContext, args: Vec<Value>) -> HostResult<Value> {
        /// Arguments can be whole files.
        const MOST_INPUT_BYTES: usize = 300;
        let id = optional_text(&args, 1)?
            .ok_or("bad argument #1: expected the id of a conversation, got nil")?;
        let since = optional_text(&args, 2)?.map(parse_time).transpose()?;
        let messages = run.host.conversations()?.messages(id).await?;
        let recent = messages
            .iter()
            .filter(|stored| since.is_none_or(|since| stored.created_at > since));
        let parts = recent.flat_map(|stored| stored.message.as_text(MOST_INPUT_BYTES));
        Ok(Vec::from_iter(parts).join("\n\n").into())
    }
}

struct LoadDiaryToday;

#[async_trait]
impl ContextMethod for LoadDiaryToday {
    async fn call(&self, run: &RunContext, _: Vec<Value>) -> HostResult<Value> {
        let path = format!(
            "diary/{}.md",
            DateTime::<Utc>::from(run.host.now()).date_naive()
        );
        let mut gated = Gated::open(run).await?;
        let file = gated.path(&path);
        if !gated.call::<bool>("airsstack.fs.exists", (file,)).await? {
            return Ok(Value::Null);
        }
        let text = gated.read(&path).await?;
        let text = text.trim_start_matches('\u{feff}');
        Ok(json!(Some(text).filter(|text| !text.trim().is_empty())))
    }
}

struct CurateWebCache;

#[async_trait]
impl ContextMethod for CurateWebCache {
    async fn call(&self, run: &RunContext, args: Vec<Value>) -> HostResult<Value> {
        let (session, named) = (&run.session, optional_text(&args, 1)?);
        let mut done = web_cache::Curated::default();
        web_cache::curate(run, named.unwrap_or(&session.id), &mut done).await?;
        // A spawned agent writes the notes about what its parent, which has ended, fetched.
        if let (None, 1.., Some(parent)) = (named, session.depth, &session.trigger_session_id) {
            web_cache::curate(run, parent, &mut done).await?;
        }
        Ok(json!(done))
    }
}
