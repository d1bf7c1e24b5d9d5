//! The parts that the JSON of all commands shares. `docs/reference/json.md` has the keys.

use serde::Serialize;

use super::places::via_name;
use crate::analysis::{
    CallId, Figures, Metric, Profile, RankedSite, Role, Selection, SiteId, Trend,
};
use crate::trace::Pseudo;

pub const SCHEMA: u32 = 1;

/// A JSON object with these keys in this order. Unlike `serde_json::json!` it builds no map, and
/// can borrow its values. A flattened `None` adds no keys.
macro_rules! object {
    ($($(#[$attribute:meta])* $key:ident: $value:expr),* $(,)?) => {{
        #[allow(non_camel_case_types)]
        let object = {
            #[derive(serde::Serialize)]
            struct Object<$($key),*> { $($(#[$attribute])* $key: $key),* }
            Object { $($key: $value),* }
        };
        object
    }};
}
pub(super) use object;

#[derive(Serialize)]
pub struct Site<'a> {
    id: u64,
    trend: Trend,
    growth_bytes_per_second: u64,
    frames: Vec<Frame<'a>>,
    via: Option<&'a str>,
    #[serde(flatten)]
    numbers: Numbers,
}

#[derive(Serialize)]
pub struct Frame<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    package: Option<&'a str>,
    own: bool,
}

#[derive(Serialize)]
pub struct Numbers {
    #[serde(flatten)]
    values: PerMetric<u64>,
    short_lived_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    intervals: Option<PerMetric<[u64; 2]>>,
}

/// Something about each figure, in the order of [`Metric::ALL`].
#[derive(Serialize)]
pub struct PerMetric<T> {
    allocations: T,
    allocated_bytes: T,
    live_count: T,
    live_bytes: T,
    peak_bytes: T,
}

impl<T> From<[T; 5]> for PerMetric<T> {
    fn from([allocations, allocated_bytes, live_count, live_bytes, peak_bytes]: [T; 5]) -> Self {
        Self { allocations, allocated_bytes, live_count, live_bytes, peak_bytes }
    }
}

impl Numbers {
    pub fn new(figures: &Figures, sample_bytes: Option<u64>) -> Self {
        let estimates = Metric::ALL.map(|metric| figures.estimate(metric, sample_bytes));
        Self {
            values: estimates.map(|it| it.value).into(),
            short_lived_count: figures.brief,
            intervals: sample_bytes.map(|_| estimates.map(|it| [it.low, it.high]).into()),
        }
    }
}

impl<'a> Frame<'a> {
    pub fn list(profile: &'a Profile, calls: impl Iterator<Item = CallId>) -> Vec<Self> {
        let frames = calls.map(|id| &profile.calls[id]).map(|call| {
            let module = call.module.map(|id| profile.trace.modules[id].path.as_str());
            let package = (call.role != Role::Marker).then_some(&*call.package);
            let own = call.role == Role::Own;
            Self {
                function: &call.function,
                file: call.file,
                line: call.line,
                module,
                package,
                own,
            }
        });
        frames.collect()
    }

    /// Innermost first, down to the frame that names the site.
    pub fn of_site(profile: &'a Profile, site: SiteId) -> Vec<Self> {
        Self::list(profile, profile.frames(site).into_iter())
    }
}

impl<'a> Site<'a> {
    pub fn new(selection: &'a Selection, site: &RankedSite) -> Self {
        Self {
            id: site.id.number(),
            trend: site.over_time.trend,
            growth_bytes_per_second: site.over_time.bytes_per_second.round() as u64,
            frames: Frame::of_site(selection.profile, site.id),
            via: via_name(selection.profile, &selection.profile.frames(site.id)),
            numbers: Numbers::new(&site.figures, selection.sample_bytes()),
        }
    }

    /// The memory from before an attach. Only its size is known, and it is in no total.
    pub fn earlier(bytes: u64) -> Self {
        let function = Pseudo::AllocatedBeforeCollection.name();
        let values = [0, 0, 0, bytes, 0].into();
        Self {
            id: 0,
            trend: Trend::Steady,
            growth_bytes_per_second: 0,
            frames: vec![Frame {
                function,
                file: None,
                line: None,
                module: None,
                package: None,
                own: false,
            }],
            via: None,
            numbers: Numbers { values, short_lived_count: 0, intervals: None },
        }
    }
}
