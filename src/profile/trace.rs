//! A profile as a timeline, in the Trace Event format.

use std::fs;
use std::path::Path;

use serde_json::json;
use twinsor_core::{Site, error};

use super::Profile;
use crate::Result;
use crate::stable_sort::StableSort;

impl Profile {
    /// Writes each launch to a JSON file in the Trace Event format, which Perfetto and Chrome's
    /// `about:tracing` open. A launch comes with its ops, the shape of its output and its caller's line.
    ///
    /// # Errors
    /// If the file cannot be written.
    #[track_caller]
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let (_call, path) = (Site::enter("Profile::save_trace"), path.as_ref());
        fs::write(path, self.trace())
            .map_err(|cause| error!(Io, "cannot write {}: {cause}", path.display()))
    }

    fn trace(&self) -> String {
        let mut launches: Vec<_> = (self.records.iter())
            .flat_map(|record| record.launches.iter().map(move |launch| (record, launch)))
            .collect();
        launches.stable_sort_by_key(|(_, (_, times))| times.start);
        let origin = launches.first().map_or(0, |(_, (_, times))| times.start);
        let microseconds = |nanoseconds: u64| nanoseconds as f64 / 1e3;

        let mut events = vec![
            json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": self.title() } }),
        ];
        // Viewers drop slices of one track that overlap, as those of several threads can on the
        // host. So each launch takes the first track that is free.
        let mut busy_until = Vec::new();
        for (record, (kernel, times)) in launches {
            let track =
                busy_until.iter().position(|&end| end <= times.start).unwrap_or_else(|| {
                    busy_until.push(0);
                    let (track, args) = (busy_until.len(), json!({ "name": "kernels" }));
                    events.push(json!({
                        "ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": args,
                    }));
                    track - 1
                });
            busy_until[track] = times.end;
            events.push(json!({
                "ph": "X",
                "name": kernel,
                "cat": "kernel",
                "pid": 1,
                "tid": track + 1,
                "ts": microseconds(times.start - origin),
                "dur": microseconds(times.end.saturating_sub(times.start)),
                "args": {
                    "ops": record.ops.join(", "),
                    "shape": format!("{:?}", record.shape),
                    "at": record.site.map(|site| site.location.to_string()),
                    "in": (!record.labels.is_empty()).then(|| record.labels.join(", ")),
                },
            }));
        }
        json!({ "displayTimeUnit": "ns", "traceEvents": events }).to_string()
    }
}
