//! What a host lets pknn do in its session.

/// For [`register_with`](crate::register_with). No SQL statement can change them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub(super) has_safe_copy: bool,
    pub(super) allows_paths: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { has_safe_copy: true, allows_paths: true }
    }
}

impl Options {
    /// With `false`, the session's `COPY`, `INSERT` and `DataFrame::write_*` stay DataFusion's own.
    pub fn with_safe_copy(self, has_safe_copy: bool) -> Self {
        Self { has_safe_copy, ..self }
    }

    /// With `false`, no pknn function takes a path: as an input, a `checkpoint` or a federation's file.
    ///
    /// `COPY` and `CREATE EXTERNAL TABLE` are DataFusion's, and its `SQLOptions` turn those off.
    pub fn with_paths(self, allows_paths: bool) -> Self {
        Self { allows_paths, ..self }
    }
}
