//! Answers the unwinder's questions about one process, and adds what is new to the site table.

use std::sync::Arc;

use super::code::Images;
use super::jit::{JitCode, JitProcess};
use super::processes::AddressSpace;
use super::rules::Rules;
use super::sites::Site;
use crate::address::RuntimeAddress;
use crate::profile::Builder;
use crate::unwind::{CallSite, Code, CodeAddress, Inference, Place, Rule};

/// One process's code at one moment.
pub struct ProcessCode<'a> {
    pub images: &'a mut Images,
    pub builder: &'a mut Builder,
    pub space: &'a AddressSpace,
    pub jit: JitProcess,
}

impl Code for ProcessCode<'_> {
    type Frame = Site;

    fn original(&self, address: RuntimeAddress) -> Option<(RuntimeAddress, u64)> {
        self.space.origin(address).map(|(original, origin)| (original, origin.pushed.into()))
    }

    fn frame(&mut self, address: CodeAddress) -> Option<Site> {
        let (is_in_call, address) = (address.is_in_call(), address.instruction());
        let region = self.space.find(address)?;
        let Some(place) = region.image.map(|image| (image, region.file_offset(address))) else {
            let JitCode { location, rule } = self.images.jits.code_at(self.jit, address, self.builder);
            return Some(self.images.table_mut().add(None, location, CallSite::Unchecked, rule));
        };
        Some(self.images.table.site(place).unwrap_or_else(|| self.images.new_site(place, is_in_call, self.builder)))
    }

    fn rule(&self, site: Site) -> &Rule {
        self.images.table.rule(site)
    }

    fn call_site(&self, site: Site) -> CallSite {
        site.call
    }

    fn inference(&mut self, Place { address, frame }: Place<Site>) -> Arc<Inference> {
        if let Some(known) = self.images.table.inference(frame) {
            return known;
        }
        let Some(place) = self.space.in_file(address.instruction()) else {
            return self.images.generated_inference(self.space, self.jit, address);
        };
        let infer = |(rules, at): (&mut Rules, _)| rules.infer(at, address.is_in_call());
        let inference = Arc::new(self.images.rules_at(place).map(infer).unwrap_or_default());
        self.images.table_mut().add_inference(frame, inference.clone());
        inference
    }

    fn can_reach(&mut self, caller: Site, target: RuntimeAddress, callee: Place<Site>) -> bool {
        if let Some(known) = self.images.table.can_reach(caller, callee.frame) {
            return known;
        }
        let Some(entry) = self.space.in_file(target) else { return self.space.find(target).is_some() };
        let beside = self.space.in_file(callee.address.instruction()).filter(|(image, _)| *image == entry.0);
        let beside = beside.and_then(|place| Some(self.images.rules_at(place)?.1));
        let can_reach = self.images.rules_at(entry).is_some_and(|(rules, entry)| rules.can_reach(entry, beside));
        self.images.table_mut().add_reach(caller, callee.frame, can_reach);
        can_reach
    }
}
