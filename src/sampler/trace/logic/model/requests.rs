//! The tracer's side of the model: its requests, and what it can read.

use super::*;

impl Kernel {
    /// Does what the tracer asks, and checks that the kernel would allow it. Returns whether that has ended the stop.
    pub fn perform(&mut self, index: usize, action: Action) -> bool {
        let (reached, thread) = (&mut self.reached, &mut self.threads[index]);
        let needs_stop = !matches!(
            action,
            Action::Interrupt | Action::Arm(_) | Action::Sample(_) | Action::StopSampling | Action::GaveUp(_)
        );
        assert!(thread.stop.is_some() || !needs_stop, "{action:?} for a thread that runs");
        match action {
            Action::Interrupt => {
                let is_in_exact_wait =
                    thread.is_blocked() && thread.call.is_some_and(|call| call.call().kind.restarts_exactly());
                let is_harmless = thread.stops_at_calls || is_in_exact_wait;
                assert!(
                    is_harmless || !self.policy.is_unasked(),
                    "a stop is forced on a thread that nobody asked to trace"
                );
                (thread.is_asked_to_stop, thread.has_flag) = (true, true);
            }
            Action::Resume { how, signal } => {
                assert_eq!(how == Resume::Listen, thread.place == Place::JobStopped);
                thread.stops_at_calls = how != Resume::Freely;
                self.leave_stop(index, signal);
            }
            Action::Detach { signal } => {
                reached.insert("a detach");
                self.detach(index, signal);
            }
            Action::SetSignalInfo(info) => thread.taken.as_mut().unwrap().info = info,
            Action::SetMask(mask) => thread.mask = mask,
            Action::SetArgument { index, value } => {
                reached.extend((value == u64::MAX).then_some("a veto"));
                thread.arguments[index] = value;
            }
            Action::SetResult(result @ 1..) => {
                reached.insert("a transfer that went on");
                thread.call.as_mut().unwrap().result = result;
            }
            Action::SetResult(_) => {
                reached.insert("a wait that the tracer ended");
                let call = thread.call.as_mut().unwrap();
                (call.outcome, call.has_timed_out) = (Outcome::Completed, true);
            }
            Action::Rewind(_) => {
                reached.insert("a rewind");
                let call = thread.call.as_mut().unwrap();
                assert!(
                    !call.is_rewound && (call.was_vetoed || call.outcome != Outcome::Completed),
                    "work is done twice: {call:?}"
                );
                call.is_rewound = true;
            }
            Action::CancelRewind(result) => {
                reached.insert("a cancelled rewind");
                let call = thread.call.as_mut().unwrap();
                assert!(std::mem::take(&mut call.is_rewound));
                call.outcome = if result > 0 { Outcome::Short } else { Outcome::Interrupted };
                (call.result, call.was_vetoed) = (result.max(0), false);
            }
            Action::Arm(arming) => thread.arming = Some(arming),
            Action::StopSampling => thread.arming = None,
            Action::Sample(_) => drop(reached.insert("a sample")),
            Action::Forward(_) => drop(reached.insert("a forwarded signal")),
            Action::GaveUp(_) | Action::ReportShortTransfer => {}
        }
        matches!(action, Action::Resume { .. } | Action::Detach { .. })
    }

    /// The signal that the thread has stopped for is now the first thread's.
    pub fn forward(&mut self, index: usize) {
        let signal = self.threads[index].taken.take().unwrap().info.signal();
        self.threads[index].is_woken_in_vain = true;
        self.send(0, info(signal, libc::SI_TKILL));
    }

    fn leave_stop(&mut self, index: usize, signal: i32) {
        let thread = &mut self.threads[index];
        thread.stop = None;
        if let Some(taken) = thread.taken.take() {
            let expected = if taken.is_ours { 0 } else { taken.info.signal() };
            assert_eq!(signal, expected, "a signal of the program's is swallowed, or one of ours is delivered");
            if !taken.is_ours {
                self.deliver(index, taken);
            }
        }
        let deliverable = self.state(&self.threads[index]).deliverable();
        self.threads[index].has_flag |= deliverable != 0;
    }

    /// As by `PTRACE_DETACH`, or by the end of the tracer. Both set the flag of a thread that is stopped.
    pub fn detach(&mut self, index: usize, signal: i32) {
        let thread = &mut self.threads[index];
        assert!(!matches!(thread.stop, Some(Stop::CallEntry(_))), "a thread is let go at the entry to a call");
        assert_eq!((thread.mask, thread.arguments), (thread.own_mask, ARGUMENTS), "a change is left behind");
        (thread.is_traced, thread.stops_at_calls, thread.is_asked_to_stop, thread.arming) = (false, false, false, None);
        if let Some(call) = &mut thread.call {
            // An ignored signal that is on its way as the tracer ends can no longer be hidden.
            call.is_excused |=
                thread.stop.is_none() && thread.has_flag || !thread.signals.is_empty() || !self.shared.is_empty();
            call.was_followed = false;
        }
        if thread.stop.is_some() {
            thread.has_flag = true;
            self.leave_stop(index, signal);
        }
    }

    pub fn facts(&self, index: usize) -> impl Facts {
        (self, &self.threads[index])
    }
}

impl Facts for (&Kernel, &Thread) {
    fn signals(&self, tid: u32) -> Option<SignalState> {
        Some(&self.0.threads[(tid - PID) as usize])
            .filter(|thread| !thread.is_gone())
            .map(|thread| self.0.state(thread))
    }

    fn blocked_call(&self) -> Option<Call> {
        self.1.call.filter(|_| self.1.is_blocked()).map(|call| call.call())
    }

    fn usage(&self) -> Usage {
        Usage { cpu_ns: self.1.cpu_ns, ..Usage::default() }
    }

    fn has_children(&self) -> bool {
        false
    }

    fn is_loading(&self) -> bool {
        false
    }

    fn has_own_filter(&self) -> bool {
        false
    }

    fn needs_every_call(&self) -> bool {
        false
    }

    fn needs_registers(&self) -> bool {
        true
    }

    fn is_sampling(&self) -> bool {
        true
    }
}
