//! Runs random programs on the model of the kernel, with signals, exits, execs and releases at random points.

use std::collections::BTreeMap;

use libc::{SI_TKILL, SI_USER, SIGCHLD, SIGSTOP, SIGURG, SIGUSR1, SIGWINCH};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::model::{Kernel, Op, PID, TIMEOUT_NS, info};
use super::*;

const STEP_NS: u64 = 5_000;
const PATIENCE_NS: u64 = 2 * TIMEOUT_NS;
const MASKS: [u64; 4] = [0, bit(SIGWINCH), bit(SIGWINCH) | bit(SIGURG), bit(SIGUSR1)];
const MOST_STEPS: u32 = 400_000;

#[derive(Clone, Debug)]
struct Case {
    pacing: Pacing,
    scripts: Vec<Vec<Op>>,
    /// One step in this many sends the program a signal.
    signal_rarity: u32,
    /// The steps at which a thread is asked to be let go, and at which the recording ends.
    release_step: u32,
    end_step: u32,
    seed: u64,
}

/// The machine on one side and the model on the other, joined as the driver joins it to the kernel.
struct World {
    policy: Policy,
    machine: Machine,
    kernel: Kernel,
    dice: fastrand::Rng,
    end: Option<u64>,
    /// To be printed if the model panics.
    history: Vec<(u64, usize, Event, Vec<Action>)>,
}

impl Drop for World {
    fn drop(&mut self) {
        let recent = &self.history[self.history.len().saturating_sub(if std::thread::panicking() { 12 } else { 0 })..];
        recent.iter().for_each(|(time, index, event, actions)| println!("{time} {index}: {event:?} => {actions:?}"));
    }
}

impl World {
    fn new(case: &Case) -> Self {
        let traces_all = case.pacing != Pacing::Handover;
        let policy = Policy { pacing: case.pacing, tick: 200_000, traces_all, counts_in_kernel: false };
        let kernel = Kernel::new(policy, case.scripts.clone(), bit(SIGUSR1), MASKS[case.seed as usize % 4]);
        let mut world = Self {
            policy,
            machine: Machine::new(policy, 1),
            kernel,
            dice: fastrand::Rng::with_seed(case.seed),
            end: None,
            history: Vec::new(),
        };
        (0..case.scripts.len()).for_each(|index| world.adopt(index, true));
        world
    }

    fn adopt(&mut self, index: usize, is_wanted: bool) {
        self.machine.add(Task { pid: PID, tid: PID + index as u32 });
        self.send(
            index,
            match self.end {
                Some(end) => Event::Release(Release::By(end)),
                None if is_wanted => Event::StartSampling,
                None => Event::Release(Release::AtNextStop),
            },
        );
    }

    fn send(&mut self, index: usize, event: Event) {
        let actions = self.machine.handle(PID + index as u32, event, self.kernel.now, &self.kernel.facts(index));
        self.history.push((self.kernel.now, index, event, actions.clone()));
        let mut answers = 0;
        for &action in &actions {
            answers += u32::from(self.kernel.perform(index, action));
            if let (Action::Forward(info), Event::Stopped(Stop::Signal { returning, .. })) = (action, event) {
                let is_sent = self.kernel.threads[0].is_traced();
                if is_sent {
                    self.kernel.forward(index);
                    self.send(0, Event::ExpectSignal(info));
                }
                self.send(index, Event::Stopped(Stop::Signal { info, returning, was_forwarded: Some(is_sent) }));
                answers += 1;
            }
        }
        assert_eq!(answers, u32::from(matches!(event, Event::Stopped(_))), "{event:?} => {actions:?}");
    }

    /// The tracer is late at random, so it may look at a thread, or interrupt it, that has stopped already.
    fn run_tracer(&mut self, index: usize) {
        if let Some(stop) = self.kernel.threads[index].stop().filter(|_| self.dice.u8(..3) == 0) {
            self.send(index, Event::Stopped(stop));
        }
        if let Some((_, tid)) = self.machine.next_look().filter(|&(time, _)| time <= self.kernel.now) {
            let index = (tid - PID) as usize;
            let look = self.kernel.threads[index].look(self.kernel.caught());
            if look.state != crate::host::RunState::Blocked {
                self.run_thread(index);
            }
            if self.kernel.threads[index].is_traced() {
                self.send(index, Event::Looked(look));
            }
        }
    }

    fn run_thread(&mut self, index: usize) {
        self.kernel.run(index, STEP_NS, &mut self.dice);
        if self.kernel.threads[index].is_gone() {
            self.machine.forget(PID + index as u32);
        } else if self.kernel.take_exec(index) {
            self.adopt(index, self.policy.traces_all);
        }
    }

    fn send_signal(&mut self, index: usize) {
        let signal = [SIGCHLD, SIGCHLD, SIGWINCH, SIGURG, SIGUSR1, SIGSTOP][self.dice.usize(..6)];
        match signal != SIGSTOP && self.dice.bool() {
            true => self.kernel.send(0, info(signal, SI_USER)),
            false => self.kernel.send(index, info(signal, SI_TKILL)),
        }
    }

    fn traced(&self) -> Vec<usize> {
        (0..self.kernel.threads.len()).filter(|&index| self.kernel.threads[index].is_traced()).collect()
    }

    /// The tracer's own end lets go of whatever is left.
    fn end_if_possible(&mut self, end: u64) {
        self.kernel.may_cut_transfers = self.kernel.now >= end;
        if self.traced().into_iter().all(|index| self.kernel.threads[index].stop().is_none()) && self.machine.can_end()
        {
            for index in self.traced() {
                self.machine.forget(PID + index as u32);
                self.kernel.detach(index, 0);
            }
        }
    }
}

/// The model panics if the program notices anything.
fn run(case: &Case) -> BTreeSet<&'static str> {
    let mut world = World::new(case);
    for step in 0..MOST_STEPS {
        if world.kernel.threads.iter().all(|thread| thread.is_gone()) {
            return std::mem::take(&mut world.kernel.reached);
        }
        world.kernel.now += STEP_NS;
        let index = world.dice.usize(..case.scripts.len());
        world.run_thread(index);
        world.run_tracer(index);
        if world.dice.u32(..case.signal_rarity) == 0 {
            world.send_signal(index);
        }
        if world.dice.u8(..20) == 0 {
            world.kernel.overflow(index);
            world.kernel.continue_job(index);
        }
        if step == case.release_step && world.end.is_none() {
            let event =
                if world.policy.traces_all { Event::Release(Release::Now) } else { Event::GiveUp(Reason::NoGain) };
            world.send(index, event);
        }
        if step == case.end_step {
            let end = *world.end.insert(world.kernel.now + PATIENCE_NS);
            world.traced().into_iter().for_each(|index| world.send(index, Event::Release(Release::By(end))));
        }
        if let Some(end) = world.end {
            world.end_if_possible(end);
        }
    }
    panic!("the program never ends");
}

fn cases() -> impl Strategy<Value = Case> {
    let call = |kind| Just(vec![Op::Call(kind)]);
    let ops = prop_oneof![
        4 => (1..100_usize).prop_map(|steps| vec![Op::Compute; steps]),
        1 => Just(vec![Op::Call(Kind::Other); 400]),
        2 => call(Kind::Restarts),
        2 => call(Kind::Waits(Timeout::Never)),
        2 => call(Kind::Waits(Timeout::After { nanoseconds: TIMEOUT_NS, result: 0 })),
        1 => call(Kind::Waits(Timeout::Unknown)),
        4 => any::<bool>().prop_map(|is_large| vec![Op::Call(Kind::Transfers { is_large }); 5]),
        2 => prop::sample::select(MASKS.to_vec()).prop_map(|mask| vec![Op::SetMask(mask)]),
        1 => prop::sample::select(vec![Op::Catch(SIGWINCH), Op::Catch(SIGURG), Op::Exec]).prop_map(|op| vec![op]),
    ];
    let scripts = prop::collection::vec(prop::collection::vec(ops, 1..12).prop_map(|ops| ops.concat()), 1..=3);
    let pacings = prop::sample::select(vec![Pacing::Signal, Pacing::Handover, Pacing::Timer, Pacing::Wall]);
    let rarities = prop::sample::select(vec![60, 1000, u32::MAX]);
    (pacings, scripts, rarities, 0..20_000_u32, 0..10_000_u32, any::<u64>()).prop_map(
        |(pacing, scripts, signal_rarity, release_step, end_step, seed)| Case {
            pacing,
            scripts,
            signal_rarity,
            release_step,
            end_step,
            seed,
        },
    )
}

#[test]
fn no_program_notices_its_tracer() {
    let reached = std::cell::RefCell::new(BTreeMap::new());
    let config = ProptestConfig {
        cases: ProptestConfig::default().cases * 3,
        max_shrink_iters: 200,
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&cases(), |case| {
        run(&case).into_iter().for_each(|path| *reached.borrow_mut().entry(path).or_insert(0) += 1);
        Ok(())
    });
    outcome.unwrap();
    let reached = reached.into_inner();
    assert!(
        reached.len() == 9 && reached.values().all(|&cases| cases >= 10),
        "the cases hardly reach some paths: {reached:?}"
    );
}
