//! Whatever a parser is given, it answers with a value that can be used or an error that can be shown.
//!
//! The GRIB and BUFR scanner and the supervisor's journal are fuzzed beside their own tests.

mod imports;
mod traces;
mod values;
mod workflows;
