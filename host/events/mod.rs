//! A durable topic bus whose handlers run in the sandbox.
