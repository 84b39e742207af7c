//! The Firefox Profiler's JSON, with a timeline for each thread.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, SamplingInterval, StackHandle,
    ThreadHandle, Timestamp,
};
use rustc_hash::FxHashMap;

use super::heading;
use super::spec::{Format, Needs, Output, Writer};
use crate::profile::{ModuleKind, Profile, StackId};
use crate::report::analysis::limits;
use crate::report::analysis::names::FunctionNames;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    needs: Needs::Timeline,
    check_size: limits::check_timeline,
    ..Format::new("firefox", "For the Firefox Profiler, with a timeline", Output::TextExport, Writer::Stream(write))
};

struct Builder<'a> {
    profile: &'a Profile,
    with_inlined: bool,
    names: FunctionNames,
    output: fx::Profile,
    /// For user code, the kernel, and waiting.
    categories: [CategoryHandle; 3],
    stacks: FxHashMap<(ThreadHandle, StackId), Option<StackHandle>>,
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (profile, total) = (view.profile, view.tree.total());
    // The viewer's weights are whole numbers. For a clock they count samples, which it turns back into time.
    let unit = if view.event().is_time() { total.weight.checked_div(total.samples).unwrap_or(1).max(1) } else { 1 };
    let interval =
        if view.event().is_time() { SamplingInterval::from_nanos(unit) } else { SamplingInterval::from_millis(1) };
    let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(profile.header.started_unix_ns);
    let title = format!("{} ({})", heading::command(view), printable(&view.event().name));
    let mut output = fx::Profile::new(&title, started.into(), interval);
    output.set_symbolicated(true);
    let categories =
        [("User", CategoryColor::Yellow), ("Kernel", CategoryColor::Orange), ("Waiting", CategoryColor::Gray)]
            .map(|(name, color)| output.add_category(name, color));
    let (names, with_inlined) = (FunctionNames::new(profile, true), !view.options.no_inline);
    let mut builder = Builder { profile, with_inlined, names, output, categories, stacks: FxHashMap::default() };

    let mut samples: Vec<_> = profile.timeline.iter().filter(|sample| sample.event == view.options.event).collect();
    samples.sort_by_key(|sample| sample.microseconds);
    let (mut processes, mut threads) = (FxHashMap::default(), FxHashMap::default());
    for sample in samples {
        let task = &profile.threads[sample.thread];
        let time = Timestamp::from_nanos_since_reference(sample.microseconds.saturating_mul(1000));
        let (thread, sum) = threads.entry(sample.thread).or_insert_with(|| {
            let output = &mut builder.output;
            let process = *processes
                .entry((task.run, task.pid, &task.process))
                .or_insert_with(|| output.add_process(&printable(&task.process), task.pid, time));
            let thread = output.add_thread(process, task.tid, time, task.tid == task.pid);
            output.set_thread_name(thread, &printable(&task.name));
            // The running sum starts at half a unit, so that dividing it rounds to the nearest.
            (thread, unit / 2)
        });
        let before = std::mem::replace(sum, sum.saturating_add(sample.weight));
        let weight = i32::try_from(*sum / unit - before / unit).unwrap_or(i32::MAX);
        let is_busy = view.event().is_time() && profile.leaf(sample.stack) == profile.walk(sample.stack).next();
        let stack = builder.stack(*thread, sample.stack);
        builder.output.add_sample(
            *thread,
            time,
            stack,
            CpuDelta::from_nanos(if is_busy { sample.weight } else { 0 }),
            weight,
        );
    }
    Ok(serde_json::to_writer(out, &builder.output)?)
}

impl Builder<'_> {
    fn stack(&mut self, thread: ThreadHandle, mut stack: StackId) -> Option<StackHandle> {
        let mut uncached = Vec::new();
        let mut handle = loop {
            match (stack, self.stacks.get(&(thread, stack))) {
                (StackId::WHOLE, _) => break None,
                (StackId::CUT, _) => break Some(self.push(thread, None, "[truncated]", ModuleKind::Unknown)),
                (_, Some(&known)) => break known,
                (_, None) => uncached.push(stack),
            }
            stack = self.profile.stacks[stack].parent;
        };
        for stack in uncached.into_iter().rev() {
            let location = self.profile.stacks[stack].location;
            for frame in self.profile.frames_shown(location, self.with_inlined).iter().rev() {
                let name = self.names.qualified(frame.function);
                handle = Some(self.push(thread, handle, &name, self.profile.module_at(location).kind()));
            }
            self.stacks.insert((thread, stack), handle);
        }
        handle
    }

    fn push(&mut self, thread: ThreadHandle, parent: Option<StackHandle>, name: &str, kind: ModuleKind) -> StackHandle {
        let [user, kernel, waiting] = self.categories;
        let category = match kind {
            ModuleKind::Kernel => kernel,
            ModuleKind::Waiting | ModuleKind::Ready => waiting,
            _ => user,
        };
        let frame = Frame::Label(self.output.intern_string(&printable(name)));
        let frame = self
            .output
            .intern_frame(thread, FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() });
        self.output.intern_stack(thread, parent, frame)
    }
}
