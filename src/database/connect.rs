//! Opens a connection with the driver for an address's engine.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use super::address::Address;
use super::driver::Driver;
use super::engine::Engine;
use crate::diagnostic::counted;

type Connector<C> = fn(&Address) -> Result<C, String>;

/// Returns the function that connects to `engine`, or an error if this build has no driver for it.
pub fn connector(engine: Engine) -> Result<Connector<Box<dyn Driver>>, String> {
    match engine {
        #[cfg(feature = "sqlite")]
        Engine::Sqlite => Ok(super::sqlite::connect),
        #[cfg(not(feature = "sqlite"))]
        Engine::Sqlite => Err("this stagerun was built without the `sqlite` feature".to_owned()),

        #[cfg(feature = "mysql")]
        Engine::Mysql => Ok(super::mysql::connect),
        #[cfg(not(feature = "mysql"))]
        Engine::Mysql => Err("this stagerun was built without the `mysql` feature".to_owned()),

        #[cfg(feature = "postgres")]
        Engine::Postgres => Ok(super::postgres::connect),
        #[cfg(not(feature = "postgres"))]
        Engine::Postgres => Err("this stagerun was built without the `postgres` feature".to_owned()),
    }
}

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    connect_with(connector(address.engine)?, address)
}

pub fn connect_with<C: Send + 'static>(connector: Connector<C>, address: &Address) -> Result<C, String> {
    let connected = match address.engine {
        Engine::Sqlite => connector(address),
        Engine::Mysql | Engine::Postgres => connect_with_timeout(connector, address),
    };
    connected.map_err(|why| address.connection_error(&why))
}

/// The client libraries limit only the wait for the socket. So the login runs on a thread, which is left behind if the
/// server never answers.
fn connect_with_timeout<C: Send + 'static>(connector: Connector<C>, address: &Address) -> Result<C, String> {
    let (sender, receiver) = mpsc::channel();
    let server = address.clone();
    let log_in = move || {
        // The receiver is gone if the login took too long.
        _ = sender.send(connector(&server));
    };
    thread::Builder::new().name("login".to_owned()).spawn(log_in).map_err(|error| error.to_string())?;
    match receiver.recv_timeout(address.connect_timeout) {
        Ok(connected) => connected,
        Err(RecvTimeoutError::Timeout) => Err(format!(
            "the server did not answer in {}; check the host and port, or end the url in ?connect_timeout=SECONDS",
            counted(address.connect_timeout.as_secs(), "second")
        )),
        Err(RecvTimeoutError::Disconnected) => Err("the server asks for a kind of login that is not supported".into()),
    }
}
