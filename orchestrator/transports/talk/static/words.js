// Everything that the page itself says: English, then Japanese.

const WORDS = {
  title: ["AI assistant", "AIアシスタント"],
  isAi: ["This is an AI, not a person. It can be wrong.", "人ではなくAIです。間違えることがあります。"],
  otherLanguage: ["日本語", "English"],
  welcome: ["Talk, and interrupt any time", "いつでも話しかけてください"],
  hint: [
    "Start a call and speak, or type. If you talk over a reply it stops, and the transcript shows the part that you did not hear.",
    "通話を開始して、話すか入力してください。返答の途中で話すと音声が止まり、再生されなかった部分も履歴で確認できます。",
  ],
  processing: [
    "What you say and type goes to this server and to the AI services that it uses.",
    "話した内容と入力した内容は、このサーバーと、サーバーが利用するAIサービスに送信されます。",
  ],
  user: [
    "Whoever runs this service can find this browser's calls by this id:",
    "運営者は、次のIDでこのブラウザーの通話を確認できます:",
  ],
  kept_nothing: ["This server does not record the call.", "このサーバーは通話を記録しません。"],
  kept_words: [
    "This server records the words of the call, but not the sound.",
    "会話の内容を文字で記録します。音声は保存しません。",
  ],
  kept_audio: [
    "This server records the call: its words and its sound.",
    "会話の内容と音声の両方を記録します。",
  ],
  kept_stopping: ["Asking the server to stop recording…", "記録の停止をサーバーに依頼しています…"],
  kept_erased: [
    "This call is erased from this server and is no longer recorded.",
    "この通話の記録はサーバーから消去しました。以降も記録しません。",
  ],
  kept_partly: [
    "This call may still be stored on this server.",
    "この通話の記録がサーバーに残っている可能性があります。",
  ],

  transcript: ["Transcript", "会話の履歴"],
  controls: ["Call controls", "通話の操作"],
  start: ["Start call", "通話を開始"],
  end: ["End", "終了"],
  mute: ["Mute", "ミュート"],
  unmute: ["Unmute", "ミュート解除"],
  type: ["Type a message", "メッセージを入力"],
  send: ["Send", "送信"],
  cancel: ["Cancel", "キャンセル"],
  person: ["Ask for a person", "担当者を呼ぶ"],
  report: ["Report reply", "返答を報告"],
  reportText: [
    "The last reply will be marked for whoever runs this service.",
    "直前の返答を、このサービスの運営者に報告します。",
  ],
  reportUnrecordedText: [
    "This call is not recorded. Reporting leaves the last reply and your comment with whoever runs this service, and you cannot delete them here.",
    "この通話は記録されていません。報告すると、直前の返答とコメントが運営者に渡り、このページからは削除できません。",
  ],
  comment: ["What was wrong? (optional)", "問題の内容（任意）"],
  reporting: ["Reporting…", "報告中…"],
  reported: ["The reply was reported.", "返答を報告しました。"],
  unreported: ["The report may not have arrived.", "報告が届いていない可能性があります。"],
  withdraw: ["Stop recording", "記録を停止"],
  withdrawText: [
    "This server erases what it has stored of this call and records no more. The conversation can go on, but actions such as bookings need a new call.",
    "サーバーにあるこの通話の記録を消去し、以降も記録しません。会話は続けられますが、予約などの操作には新しい通話が必要です。",
  ],
  withdrawn: ["This call's record was erased.", "この通話の記録を消去しました。"],
  delete: ["Delete my history", "履歴を削除"],
  deleteText: [
    "This server erases all calls from this browser. If one is open, the assistant forgets it and it is no longer recorded. Actions that were done stay done; others may need a new call.",
    "このブラウザーでのすべての通話をサーバーから消去します。通話中の場合、アシスタントはその内容を忘れ、以降も記録しません。実行済みの操作は取り消されません。新たな操作には、かけ直しが必要な場合があります。",
  ],
  forgetText: [
    "The assistant forgets this call. Actions that were done stay done.",
    "アシスタントはこの通話の内容を忘れます。実行済みの操作は取り消されません。",
  ],
  deleting: ["Deleting…", "削除中…"],
  deleted: ["Your history was deleted.", "履歴を削除しました。"],
  forgotten: ["The assistant has forgotten this call.", "アシスタントはこの通話の内容を忘れました。"],

  idle: ["Not connected", "未接続"],
  connecting: ["Connecting…", "接続中…"],
  listening: ["Listening", "お話しください"],
  waiting: ["Ready", "入力をどうぞ"],
  muted: ["Muted", "ミュート中"],
  user_speaking: ["Hearing you", "聞き取り中"],
  thinking: ["Thinking…", "考え中…"],
  speaking: ["Speaking", "応答中"],
  asking: ["Allow the microphone, or type", "マイクを許可するか、入力してください"],
  stalled: ["No answer from the server…", "サーバーから応答がありません…"],
  ending: ["Ending…", "終了中…"],
  ended: ["Call ended", "通話終了"],
  lost: ["Disconnected", "切断されました"],

  you: ["You", "あなた"],
  ai: ["AI", "AI"],
  unheard: ["Not heard:", "未再生："],
  sending: ["Sending…", "送信中…"],
  refused: ["Not sent", "送信されませんでした"],
  unconfirmed: ["May not have been sent", "送信されていない可能性があります"],
  reply_lost: ["Connection lost", "接続切れ"],
  reply_interrupted: ["Interrupted", "中断"],
  reply_flushed: ["Cut short", "打ち切り"],
  reply_silent: ["No sound came", "音声なし"],
  reply_timed_out: ["Timed out", "時間切れ"],
  reply_failed: ["Failed", "失敗"],

  confirm: ["Confirm", "実行する"],
  decline: ["Decline", "実行しない"],
  action_proposed: ["Needs your confirmation", "確認が必要です"],
  action_confirmed: ["Confirmed", "確認済み"],
  action_running: ["Running…", "実行中…"],
  action_executed: ["Done", "実行しました"],
  action_failed: ["Failed: not done", "失敗しました（未実行）"],
  action_declined: ["Declined: not done", "実行しませんでした"],
  action_expired: ["Expired: not done", "期限切れ（未実行）"],
  action_cancelled: ["Cancelled: not done", "取り消し（未実行）"],
  action_unknown: ["It may or may not have been done", "実行されたか不明です"],
  action_lost: [
    "Connection lost: it may or may not have been done",
    "接続が切れたため、実行されたか不明です",
  ],

  problem_token: [
    "This link's token is missing or out of date. Open the whole link that the server printed.",
    "リンクのトークンがないか、古くなっています。サーバーが表示したリンク全体を開いてください。",
  ],
  problem_outdated: [
    "The server's settings have changed. Reload this page.",
    "サーバーの設定が変わりました。ページを再読み込みしてください。",
  ],
  problem_unreachable: [
    "The server cannot be reached. It may be down, or the network may be.",
    "サーバーに接続できません。サーバーかネットワークが停止している可能性があります。",
  ],
  problem_unerased: [
    "What the server stored may not have been deleted. Please try again.",
    "サーバーの記録を削除できていない可能性があります。もう一度お試しください。",
  ],
  problem_busy: ["All lines are busy. Try again soon.", "混み合っています。しばらくしてからお試しください。"],
  problem_service: [
    "The assistant's service failed. The server's log says why.",
    "サービスでエラーが発生しました。原因はサーバーのログにあります。",
  ],
  problem_lost: ["The connection was lost.", "接続が切れました。"],
  problem_deaf: [
    "The microphone is blocked or missing. You can still type.",
    "マイクを使用できません。文字入力はご利用いただけます。",
  ],
  problem_audio: [
    "This browser cannot play the call. The page needs HTTPS or localhost.",
    "このブラウザでは通話できません。HTTPS または localhost で開いてください。",
  ],
};

const root = document.documentElement;

function translate(element) {
  const column = root.lang === "ja" ? 1 : 0;
  const { say, label } = element.dataset;
  if (say !== undefined) element.textContent = say && WORDS[say][column];
  if (label) element.ariaLabel = WORDS[label][column];
  if (label && "placeholder" in element) element.placeholder = element.ariaLabel;
}

// Gives an element one of the texts above, or none for "". It follows a change of language.
export function say(element, key) {
  if (element.dataset.say !== key) {
    element.dataset.say = key;
    translate(element);
  }
  return element;
}

export function setLanguage(language) {
  root.lang = language;
  document.querySelectorAll("[data-say], [data-label]").forEach(translate);
}
