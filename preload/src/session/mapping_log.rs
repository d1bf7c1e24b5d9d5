//! The [log of mappings](heaptrace_shared::mapping_log), which the collector reads in place.

use heaptrace_shared::mapping_log::MappingLog;

// SAFETY: it holds only atomics.
pub static MAPPING_LOG: MappingLog = unsafe { std::mem::zeroed() };
