//! What a client has opened and is waiting for, and what each of its frames does.

use std::collections::HashMap;
use std::io::{self, Read};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::TaskTracker;

use super::frame::{self, Body, Header};
use super::open::{Hosted, Lua};
use super::outbox::Outbox;
use super::protocol::{self, Handle, Incoming, NO_REQUEST, Open, Outgoing, RunScript};
use super::reply::Reply;
use super::running::{CURRENT, Running};
use super::waits::Waits;
use super::{PROTOCOL, payload, slice};
use crate::plumbing::{lock, reactor};
use crate::replay::Recorder;
use crate::{
    Call, CancelToken, Error, FuelAccount, Lifetime, Run, Runtime, Script, Value, Variadic,
};

/// How many isolated calls run at once, and as many again that host functions make.
const ISOLATED_CALLS: u32 = 256;

/// `Err` is an early answer.
type Answer<T = Reply> = Result<T, Reply>;

pub(super) struct Session {
    outbox: Arc<Outbox>,
    runtime: Runtime,
    executor: &'static tokio::runtime::Handle,
    tasks: TaskTracker,
    state: Mutex<State>,
    /// The runtime's pool in two parts, so that calls cannot fill it and then wait for more of it.
    outer_slots: Semaphore,
    nested_slots: Semaphore,
}

#[derive(Default)]
struct State {
    hosted: HashMap<Handle, Arc<Hosted>>,
    accounts: HashMap<Handle, FuelAccount>,
    running: HashMap<u64, Arc<Running>>,
    waits: Waits,
    ended: bool,
}

impl State {
    fn cancel(&self, which: impl Fn(&Running) -> bool) {
        let chosen = self.running.values().filter(|running| which(running));
        chosen.for_each(|running| running.cancel.cancel());
    }
}

impl Session {
    pub fn start(outbox: Arc<Outbox>) -> io::Result<Arc<Self>> {
        let runtime = Runtime::builder().max_isolated_calls(2 * ISOLATED_CALLS);
        let runtime = runtime.build().map_err(io::Error::other)?;
        let hello = Outgoing::Hello {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION"),
        };
        outbox.send(frame::encode(NO_REQUEST, &hello, None::<&Value>)?);
        Ok(Arc::new(Self {
            outbox,
            runtime,
            executor: reactor::handle()?,
            tasks: TaskTracker::new(),
            state: Mutex::default(),
            outer_slots: Semaphore::new(ISOLATED_CALLS as usize),
            nested_slots: Semaphore::new(ISOLATED_CALLS as usize),
        }))
    }

    /// Cancels every request, closes everything, and waits for the last replies.
    pub async fn end(&self) {
        let closed = {
            let mut state = self.state();
            state.ended = true;
            state.cancel(|_| true);
            std::mem::take(&mut state.hosted)
        };
        drop(closed);
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Reads one frame and acts on it. Only the input's end or failure is an error.
    pub fn receive(self: &Arc<Self>, input: &mut impl Read, max_bytes: u64) -> io::Result<()> {
        let header = Header::read(input)?;
        let (id, bytes) = (header.id, header.body_bytes());
        if bytes > max_bytes {
            let reason = format!("a frame of {bytes} bytes exceeds the limit of {max_bytes}");
            self.refuse(id, reason);
            return header.skip_body(input);
        }
        let Body { message, value } = header.read_body(input)?;
        match frame::decode(&message) {
            Ok(message) => self.act(id, message, value),
            Err(cause) => self.refuse(id, format!("cannot read the message: {cause}")),
        }
        Ok(())
    }

    /// Answers a frame that could not be read. It may have been meant for a request under way.
    fn refuse(&self, id: u64, reason: String) {
        match self.running(id) {
            Some(running) if running.awaits_host() => running.answer(Err(reason)),
            Some(_) => self.reply(NO_REQUEST, Reply::refusal(reason)),
            None => self.reply(id, Reply::refusal(reason)),
        }
    }

    fn act(self: &Arc<Self>, id: u64, message: Incoming, value: Vec<u8>) {
        let started = match (message, self.running(id)) {
            (Incoming::Cancel, Some(running)) => return running.cancel.cancel(),
            (Incoming::Charge { fuel }, Some(running)) => return running.charge(fuel),
            (Incoming::Raise { message }, Some(running)) => return running.answer(Err(message)),
            (Incoming::Return, Some(running)) => {
                let answer = read_value(value, Value::Nil);
                return running.answer(answer.map_err(|cause| format!("bad answer: {cause}")));
            }
            // It crossed with the request's last frame.
            (
                Incoming::Cancel
                | Incoming::Charge { .. }
                | Incoming::Raise { .. }
                | Incoming::Return,
                None,
            ) => return,
            (_, Some(_)) => {
                let reason = format!("request {id} is still under way");
                return self.reply(NO_REQUEST, Reply::refusal(reason));
            }
            (Incoming::Refill { handle, fuel }, None) => {
                return self.reply(id, self.refill(handle, fuel));
            }
            (Incoming::Close { handle }, None) => return self.reply(id, self.close(handle)),
            _ if id == NO_REQUEST => Err(Reply::refusal("this request needs an id above 0")),
            (Incoming::Save { handle, path }, None) => self.save(id, handle, path),
            (Incoming::Open(open), None) => self.open(id, open),
            (Incoming::Eval(run), None) => {
                self.run_script(id, run, Call::eval_to, Reply::of_values)
            }
            (Incoming::Execute(run), None) => self.run_script(id, run, Call::eval, |run| {
                Reply::of(run, |()| Reply::default())
            }),
            (Incoming::Load(run), None) => self.run_script(id, run, Call::load, |run| {
                let list =
                    |names: Vec<_>| Value::Array(names.into_iter().map(Value::Text).collect());
                Reply::of(run, |names| {
                    Reply::results(vec![names.map_or(Value::Nil, list)])
                })
            }),
            (Incoming::Call(run), None) => arguments(value, Vec::<Value>::new()).and_then(|args| {
                let call = Call::function(&run.name, Variadic(args));
                self.run(id, run.handle, run.parent, call, Reply::of_values)
            }),
            (Incoming::Dispatch(run), None) => arguments(value, Value::Nil).and_then(|payload| {
                let call = Call::event(&run.name, &payload::fit_for_json(payload)?);
                self.run(id, run.handle, run.parent, call, |run| {
                    Reply::of(run, |result| Reply::results(vec![result]))
                })
            }),
        };
        if let Err(refusal) = started {
            self.reply(id, refusal);
        }
    }

    fn refill(&self, handle: Handle, fuel: u64) -> Reply {
        let mut state = self.state();
        let account = state.accounts.entry(handle);
        let account = account.or_insert_with(|| FuelAccount::new(0));
        account.refill(fuel);
        let balance = account.balance().try_into().unwrap_or(i64::MAX);
        Reply::results(vec![Value::Integer(balance)])
    }

    fn close(&self, handle: Handle) -> Reply {
        let mut state = self.state();
        state.cancel(|running| running.handle == handle);
        state.accounts.remove(&handle);
        // Taking an instance apart is slow, so it outlives the lock.
        let closed = state.hosted.remove(&handle);
        drop(state);
        drop(closed);
        Reply::default()
    }

    fn save(self: &Arc<Self>, id: u64, handle: Handle, path: PathBuf) -> Answer<()> {
        let recorder = self.hosted(handle)?.recorder.clone();
        let not_recorded = || Error::Config("it was not opened with `record`".into());
        let recorder = recorder.ok_or_else(not_recorded)?;
        let session = Arc::clone(self);
        let save = move || {
            let saved = recorder
                .recording()
                .and_then(|recording| recording.save(path));
            session.reply(id, saved.map_or_else(Reply::from, |()| Reply::default()));
        };
        self.tasks.spawn_blocking_on(save, self.executor);
        Ok(())
    }

    fn open(self: &Arc<Self>, id: u64, open: Box<Open>) -> Answer<()> {
        let account = open.account.map(|handle| {
            let account = self.state().accounts.get(&handle).cloned();
            account.ok_or_else(|| Reply::refusal(format!("there is no account {handle}")))
        });
        let recorder = open.record.then(Recorder::new);
        let builder = open.builder(&self.runtime, account.transpose()?, recorder.as_ref())?;
        let running = self.admit(id, open.handle, open.parent, None)?;
        let (session, request) = (Arc::clone(self), Arc::clone(&running));
        self.begin(running, async move {
            let keep = |lua| session.keep(&request, Hosted { lua, recorder });
            let Some(code) = &open.plugin else {
                return Ok(keep(Lua::Engine(Box::new(builder.build_async().await?))));
            };
            let _slot = session
                .slot(code.lifetime() == Lifetime::Isolated, &request)
                .await?;
            let load = open.load(code, builder, &request.cancel).await?;
            Ok(Reply::of(load, |plugin| {
                keep(Lua::Plugin(plugin, code.lifetime()))
            }))
        });
        Ok(())
    }

    /// Switches the handle to what `request` opened. Calls under way keep what they began with.
    fn keep(&self, request: &Running, hosted: Hosted) -> Reply {
        let mut state = self.state();
        if request.cancel.is_cancelled() {
            return Reply::cancelled();
        }
        let replaced = state.hosted.insert(request.handle, Arc::new(hosted));
        drop(state);
        drop(replaced);
        Reply::default()
    }

    fn run_script<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        id: u64,
        run: RunScript,
        call: fn(&Script) -> Call<T>,
        reply: fn(Run<T>) -> Reply,
    ) -> Answer<()> {
        let script = protocol::script(&run.source, run.name.as_deref()).with_args(run.args);
        let call = call(&script).with_stdin(run.stdin.into_vec());
        self.run(id, run.handle, run.parent, call, reply)
    }

    fn run<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        id: u64,
        handle: Handle,
        parent: Option<u64>,
        call: Call<T>,
        reply: fn(Run<T>) -> Reply,
    ) -> Answer<()> {
        let hosted = self.hosted(handle)?;
        let running = self.admit(id, handle, parent, Some(&hosted))?;
        let (session, request) = (Arc::clone(self), Arc::clone(&running));
        self.begin(running, async move {
            let _slot = session.slot(hosted.lua.is_isolated(), &request).await?;
            Ok(reply(
                hosted.lua.run(call.with_cancel(&request.cancel)).await,
            ))
        });
        Ok(())
    }

    /// Lists a request as under way, unless it would wait for itself. An `open` has no `target`.
    fn admit(
        &self,
        id: u64,
        handle: Handle,
        parent: Option<u64>,
        target: Option<&Arc<Hosted>>,
    ) -> Answer<Arc<Running>> {
        let mut state = self.state();
        if state.ended {
            return Err(Reply::cancelled());
        }
        let parent = parent.and_then(|parent| state.running.get(&parent));
        let queue = target.filter(|hosted| !hosted.lua.is_isolated());
        let running = Arc::new(Running {
            id,
            handle,
            opens: target.is_none(),
            parent: parent.and_then(|parent| parent.as_parent()),
            queue: queue.map(Arc::downgrade),
            cancel: CancelToken::new(),
            outbox: Arc::clone(&self.outbox),
            host_call: Mutex::default(),
        });
        state.waits.add(&running)?;
        if running.opens {
            state.cancel(|earlier| earlier.opens && earlier.handle == handle);
        }
        state.running.insert(id, Arc::clone(&running));
        Ok(running)
    }

    async fn slot(
        &self,
        is_isolated: bool,
        request: &Running,
    ) -> Answer<Option<SemaphorePermit<'_>>> {
        if !is_isolated {
            return Ok(None);
        }
        if request.parent.is_some() {
            // Every slot may be held by a call that is waiting like this one.
            let full = format!("host functions are already making {ISOLATED_CALLS} isolated calls");
            let slot = self.nested_slots.try_acquire();
            return Ok(Some(slot.map_err(|_| Error::Sandbox(full))?));
        }
        tokio::select! {
            biased;
            slot = self.outer_slots.acquire() => Ok(slot.ok()),
            () = request.cancel.cancelled() => Err(Reply::cancelled()),
        }
    }

    /// Begins `work` on this thread. So requests take their turns in the order that they came, and
    /// a short one is answered before another thread could have woken.
    fn begin(
        self: &Arc<Self>,
        running: Arc<Running>,
        work: impl Future<Output = Answer> + Send + 'static,
    ) {
        let session = Arc::clone(self);
        let mut request = Box::pin(async move {
            let work = CURRENT.scope(Arc::clone(&running), work);
            let reply = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(reply) | Err(reply)) => reply,
                Err(_) => Error::Sandbox("the worker panicked".into()).into(),
            };
            session.finish(&running, reply);
        });
        if request.as_mut().now_or_never().is_none() {
            let outbox = Arc::clone(&self.outbox);
            let rest = async move { slice::in_slices(request, &outbox).await };
            self.tasks.spawn_on(rest, self.executor);
        }
    }

    fn finish(&self, running: &Running, reply: Reply) {
        let mut state = self.state();
        state.running.remove(&running.id);
        state.waits.end(running);
        drop(state);
        self.reply(running.id, reply);
    }

    fn reply(&self, id: u64, reply: Reply) {
        if id != NO_REQUEST || reply.is_failure() {
            self.outbox.send(reply.into_frame(id));
        }
    }

    fn hosted(&self, handle: Handle) -> Answer<Arc<Hosted>> {
        let hosted = self.state().hosted.get(&handle).cloned();
        hosted.ok_or_else(|| Reply::refusal(format!("engine or plugin {handle} is not open")))
    }

    fn running(&self, id: u64) -> Option<Arc<Running>> {
        self.state().running.get(&id).cloned()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn read_value<T: DeserializeOwned>(
    bytes: Vec<u8>,
    absent: T,
) -> Result<T, rmp_serde::decode::Error> {
    if bytes.is_empty() {
        return Ok(absent);
    }
    frame::decode(&bytes)
}

fn arguments<T: DeserializeOwned>(bytes: Vec<u8>, absent: T) -> Answer<T> {
    let unfit = |cause| Error::Conversion(format!("cannot convert the arguments: {cause}"));
    Ok(read_value(bytes, absent).map_err(unfit)?)
}
