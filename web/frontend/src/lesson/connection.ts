import { address } from "../api";
import type { Message } from "./messages";
import { page } from "./page";

const SIGNED_OUT = 4401;
const TOO_MANY = 4429;
// The server speaks at least every 15 seconds.
const SILENCE = 40_000;

export interface Listener {
  opened(): void;
  lost(why: "connectionLost" | "signedOut" | "tooManyPages"): void;
  message(message: Message): void;
  bytes(bytes: Uint8Array): void;
}

/** The page's one WebSocket, which mends itself. */
export class Connection {
  private socket?: WebSocket;
  private timer = 0;
  private failures = 0;

  constructor(private readonly listener: Listener) {
    addEventListener("offline", () => this.drop());
    addEventListener("online", () => this.socket || this.open());
  }

  open(): void {
    const query = {
      lesson: page.lesson,
      language: document.documentElement.lang,
      as: document.body.dataset.account ?? "",
    };
    const socket = new WebSocket(
      location.origin.replace("http", "ws") + address("/api/socket", query),
    );
    this.socket = socket;
    this.after(SILENCE, () => this.drop());
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.listener.opened();
    socket.onclose = ({ code }) => this.drop(code);
    socket.onmessage = ({ data }) => {
      this.failures = 0;
      this.after(SILENCE, () => this.drop());
      if (typeof data === "string") this.listener.message(JSON.parse(data));
      else this.listener.bytes(new Uint8Array(data));
    };
  }

  send(message: object | Uint8Array<ArrayBuffer>): void {
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    this.socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
  }

  private drop(code?: number): void {
    if (!this.socket) return;
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
    this.socket = undefined;
    const why = code === TOO_MANY ? "tooManyPages" : "connectionLost";
    this.listener.lost(code === SIGNED_OUT ? "signedOut" : why);
    // Spread out, so that a class does not come back in one instant.
    const pause = Math.min(300 * 2 ** this.failures++, 5000) * (0.5 + Math.random());
    this.after(code === SIGNED_OUT ? 30_000 : pause, () => this.open());
  }

  private after(milliseconds: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(action, milliseconds);
  }
}
