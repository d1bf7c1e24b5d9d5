//! The gaps in stacks and names. They leave the figures as they are.

use hashbrown::HashMap;

use crate::analysis::{Call, Gap, Role, Selection};
use crate::trace::{DebugInfo, Location, ModuleId, Pseudo};

impl Selection<'_> {
    pub(super) fn stack_gaps(&self, gaps: &mut Vec<Gap>) {
        let trace = self.trace;
        // A stack that reaches `__libc_start_main` is whole: only `_start` lies beyond it, and some
        // toolchains give that no unwind table.
        let calls = &self.profile.calls;
        let is_start =
            |at| calls.at(at).iter().any(|&id| calls[id].function.starts_with("__libc_start_main"));
        let flaws = trace.fold_stacks((None, false), |(marker, guessed), location| {
            match trace.locations[location] {
                _ if marker != Some(Pseudo::Mapping) && is_start(location) => (None, false),
                Location::Pseudo(pseudo) => (marker.or(Some(pseudo)), guessed),
                Location::Code { guessed: false, .. } => (marker, guessed),
                Location::Code { .. } | Location::Generated { .. } => (marker, true),
            }
        });
        let mut cut =
            [Pseudo::OutOfContext, Pseudo::CutUnreadable, Pseudo::CutAtMaxDepth].map(|it| (it, 0));
        let mut guessed = 0u64;
        for (origin, figures) in self.origins() {
            let (marker, is_guessed) = flaws[trace.origins[origin].stack];
            if let Some((_, count)) = cut.iter_mut().find(|(pseudo, _)| Some(*pseudo) == marker) {
                *count = figures.allocated.count.saturating_add(*count);
            } else if is_guessed {
                guessed = guessed.saturating_add(figures.allocated.count);
            }
        }
        gaps.extend(cut.into_iter().filter(|it| it.1 > 0).map(|it| Gap::Stacks(it.0, it.1)));
        gaps.extend((guessed > 0).then_some(Gap::Guessed(guessed)));
    }

    /// The modules without lines that have at least 1% of the figures. The runtime's don't count,
    /// as no site is named after its frames.
    pub(super) fn name_gaps(&self, gaps: &mut Vec<Gap>) {
        let calls = &self.profile.calls;
        // A compiler gives no line to a call that it has merged from several, but it names the file.
        let has_debug_info = |call: &Call| {
            let here = calls.at(call.location);
            here.len() > 1 || calls[here[0]].file.is_some()
        };
        let mut weights: HashMap<ModuleId, f64> = HashMap::new();
        for (origin, figures) in self.origins() {
            let call = self.profile.naming_call(self.profile.site_of(origin));
            if let (Some(module), Role::Own | Role::Dependency) = (call.module, call.role)
                && !has_debug_info(call)
            {
                let share = |part: u64, all: u64| part as f64 / all.max(1) as f64;
                *weights.entry(module).or_default() +=
                    share(figures.allocated.count, self.total.allocated.count)
                        + share(figures.peak.bytes, self.total.peak.bytes)
                        + share(figures.live.bytes, self.total.live.bytes);
            }
        }
        let mut modules: Vec<_> = weights.into_iter().filter(|it| it.1 >= 0.01).collect();
        modules.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let with = |infos: &[Option<DebugInfo>]| {
            let ids = modules.iter().map(|&(id, _)| id);
            Some(ids.filter(|&id| infos.contains(&self.trace.debug_info[id])).collect::<Vec<_>>())
                .filter(|ids| !ids.is_empty())
        };
        for info in [DebugInfo::FileMissing, DebugInfo::Exports] {
            gaps.extend(with(&[Some(info)]).map(|ids| Gap::Names(info, ids)));
        }
        // A module can have lines for some of its code only, as Rust's standard library brings its own.
        let without_lines = with(&[Some(DebugInfo::Functions), Some(DebugInfo::Lines)]);
        gaps.extend(without_lines.map(|ids| Gap::Names(DebugInfo::Functions, ids)));
        gaps.extend(with(&[None]).map(Gap::NamesPending));
    }
}
