//! `isotach book`: maintenance windows and fixed reservations.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Booking, BookingsRequest, UnbookRequest};
use isotach_workflow::{DEFAULT_POOL, Span, Time, counted};

use crate::client::{Target, reply};
use crate::options::values::parse_time;
use crate::output;
use crate::output::wording::{nodes, to_second};

/// Book maintenance windows and fixed reservations, which the plan works round
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the bookings (the default)
    List,
    /// Make a booking
    Add(Add),
    /// Remove a booking, with all its repeats
    Remove {
        /// The booking's name
        name: String,
    },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true)))]
struct Add {
    /// The booking's name
    name: String,
    /// Maintenance of every node in the pool
    #[arg(long, group = "what")]
    all: bool,
    /// Maintenance of these nodes
    #[arg(long, group = "what", value_name = "NODE,...", value_delimiter = ',')]
    nodes: Vec<String>,
    /// Keep any N nodes for jobs that are submitted with `--booking NAME`
    #[arg(long, group = "what", value_name = "N")]
    count: Option<u32>,
    /// The pool whose nodes are booked
    #[arg(long)]
    pool: Option<String>,
    /// A time in UTC, `now`, or a delay such as `+2h`
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    start: Time,
    /// How long it lasts
    #[arg(long, value_name = "DURATION")]
    length: Span,
    /// Repeat at this period, such as `7d`
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,
    /// Start no repeat at or after this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "every")]
    until: Option<Time>,
    /// What it is for
    #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.target.with_client(async |client| {
        match args.action {
            None | Some(Action::List) => {}
            Some(Action::Add(add)) => _ = reply(client.book(add.booking()).await)?,
            Some(Action::Remove { name }) => _ = reply(client.unbook(UnbookRequest { name }).await)?,
        }
        let list = reply(client.list_bookings(BookingsRequest {}).await)?;
        if args.json {
            output::json(&list)?;
        } else {
            let header = ["BOOKING", "POOL", "NODES", "START", "LENGTH", "REPEATS", "REASON"];
            output::line(output::table(&header, 0..0, list.bookings.into_iter().map(row).collect()))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Add {
    fn booking(self) -> Booking {
        Booking {
            name: self.name,
            pool: self.pool,
            count: self.count,
            nodes: self.nodes,
            whole_pool: self.all,
            start: self.start.to_string(),
            length_s: self.length.as_secs_f64(),
            every_s: self.every.map(Span::as_secs_f64),
            until: self.until.map(|until| until.to_string()),
            reason: self.reason,
        }
    }
}

fn row(booking: Booking) -> Vec<String> {
    let held = match booking.count {
        Some(count) => format!("any {}", counted(count as usize, "node")),
        None if booking.whole_pool => "all".into(),
        None => nodes(&booking.nodes),
    };
    let until =
        booking.until.as_deref().map_or_else(String::new, |until| format!(" until {}", to_second(until)));
    let repeats = booking
        .every_s
        .map_or_else(String::new, |every| format!("every {}{until}", Span::from_secs_f64(every)));
    let (pool, length) = (
        booking.pool.unwrap_or_else(|| DEFAULT_POOL.into()),
        Span::from_secs_f64(booking.length_s).to_string(),
    );
    vec![booking.name, pool, held, to_second(&booking.start), length, repeats, booking.reason]
}
