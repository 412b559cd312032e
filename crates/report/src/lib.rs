//! Terminal tables and the HTML report.
//!
//! Internal to Fathomer: this API may change in any release.
