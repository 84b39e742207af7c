//! Sends profiles to a server from a thread of its own, so that nothing else ever waits for the network.

mod server;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::server::{Server, parse_label};
use crate::threads::{self, NoThread};

/// Beyond either of these, the oldest upload that waits is dropped.
const MOST_WAITING: usize = 100;
const MOST_WAITING_BYTES: usize = 8 << 20;
const BACK_OFF: Range<Duration> = Duration::from_millis(500)..Duration::from_secs(60);
/// How long the end of a recording waits for the server.
const LAST_PATIENCE: Duration = Duration::from_secs(5);

pub struct Upload {
    pub series: String,
    /// Since 1970.
    pub seconds: Range<u64>,
    pub body: Vec<u8>,
}

struct Failure {
    reason: String,
    /// It is worth another try.
    may_pass: bool,
}

/// What has become of the uploads so far.
#[derive(Clone, Default)]
pub struct Account {
    pub sent: u64,
    pub dropped: u64,
    /// From the start of the first one that was dropped to the end of the last.
    pub gap: Option<Range<u64>>,
    pub last_failure: Option<String>,
}

impl Account {
    pub fn drop_stretch(&mut self, seconds: &Range<u64>) {
        self.dropped += 1;
        let gap = self.gap.get_or_insert(seconds.clone());
        *gap = gap.start.min(seconds.start)..gap.end.max(seconds.end);
    }
}

pub enum News<'a> {
    /// The first of a run of failures that are tried again.
    Unreachable(&'a str),
    /// The first of a run of refusals. Such uploads are dropped.
    Refused(&'a str),
    QueueIsFull,
    /// With what was dropped meanwhile.
    Recovered(&'a Account),
}

#[derive(Default)]
struct State {
    /// The first one may be on its way.
    waiting: VecDeque<Arc<Upload>>,
    all: Account,
    /// Since the last upload that arrived.
    outage: Account,
    is_ending: bool,
}

impl State {
    fn drop_at(&mut self, index: usize) {
        let Some(upload) = self.waiting.remove(index) else { return };
        [&mut self.all, &mut self.outage].into_iter().for_each(|account| account.drop_stretch(&upload.seconds));
    }

    fn drop_all(&mut self) {
        while !self.waiting.is_empty() {
            self.drop_at(0);
        }
    }
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    server: Server,
    tell: fn(&Server, News<'_>),
}

#[derive(Clone)]
pub struct Pusher(Arc<Shared>);

impl Pusher {
    pub fn start(server: Server, tell: fn(&Server, News<'_>)) -> Result<Self, NoThread> {
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), server, tell });
        let pusher = Self(shared.clone());
        threads::spawn("push", move || shared.work())?;
        Ok(pusher)
    }

    pub fn server(&self) -> &Server {
        &self.0.server
    }

    pub fn push(&self, upload: Upload) {
        let mut state = self.0.lock();
        let dropped_before = state.outage.dropped;
        state.waiting.push_back(upload.into());
        while state.waiting.len() > 2
            && (state.waiting.len() > MOST_WAITING
                || state.waiting.iter().map(|upload| upload.body.len()).sum::<usize>() > MOST_WAITING_BYTES)
        {
            state.drop_at(1);
        }
        let is_first_drop = dropped_before == 0 && state.outage.dropped > 0;
        drop(state);
        self.0.changed.notify_all();
        if is_first_drop {
            (self.0.tell)(&self.0.server, News::QueueIsFull);
        }
    }

    /// Gives what waits a last try. What is left counts as dropped.
    pub fn finish(self) -> Account {
        self.0.lock().is_ending = true;
        self.0.changed.notify_all();
        let waited = self.0.changed.wait_timeout_while(self.0.lock(), LAST_PATIENCE, |state| !state.waiting.is_empty());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.drop_all();
        state.all.clone()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        const LAST_TRIES: u32 = 3;
        let (mut back_off, mut last_tries) = (BACK_OFF.start, 0);
        loop {
            let state = self.changed.wait_while(self.lock(), |state| state.waiting.is_empty() && !state.is_ending);
            let Some(upload) = state.unwrap_or_else(PoisonError::into_inner).waiting.front().cloned() else { return };
            let Err(Failure { may_pass: true, .. }) = self.settle(self.server.send(&upload)) else {
                back_off = BACK_OFF.start;
                continue;
            };
            if self.lock().is_ending {
                last_tries += 1;
                if last_tries == LAST_TRIES {
                    self.lock().drop_all();
                    return self.changed.notify_all();
                }
                std::thread::sleep(BACK_OFF.start * last_tries);
            } else {
                // A fleet's machines must not all come back at one moment.
                let pause = back_off.mul_f64(0.5 + fastrand::f64() / 2.0);
                drop(self.changed.wait_timeout_while(self.lock(), pause, |state| !state.is_ending));
                back_off = (2 * back_off).min(BACK_OFF.end);
            }
        }
    }

    /// Accounts for a try of the first upload, and tells what is new.
    fn settle(&self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        let mut state = self.lock();
        let before = state.outage.clone();
        match &outcome {
            Ok(()) => {
                state.all.sent += u64::from(state.waiting.pop_front().is_some());
                state.outage = Account::default();
            }
            Err(Failure { reason, may_pass }) => {
                (state.all.last_failure, state.outage.last_failure) = (Some(reason.clone()), Some(reason.clone()));
                if !may_pass {
                    state.drop_at(0);
                }
            }
        }
        let is_ending = state.is_ending;
        drop(state);
        let news = match &outcome {
            // The account at the end says all.
            _ if is_ending => None,
            Ok(()) => (before.last_failure.is_some() || before.dropped > 0).then_some(News::Recovered(&before)),
            Err(Failure { reason, may_pass: true }) => {
                before.last_failure.is_none().then_some(News::Unreachable(reason))
            }
            Err(Failure { reason, .. }) => (before.dropped == 0).then_some(News::Refused(reason)),
        };
        news.into_iter().for_each(|news| (self.tell)(&self.server, news));
        self.changed.notify_all();
        outcome
    }
}
